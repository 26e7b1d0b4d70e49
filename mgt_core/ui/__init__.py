"""The Gradio app. Nothing else imports gradio.

`app` puts together the `tabs`, which are made of `widgets`. All of them run their work through the modules here:
`host` checks and queues a call, `public` holds the rules for strangers, and `sources` lists what can be chosen.
"""
