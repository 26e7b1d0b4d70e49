"""The Gradio app. Nothing else imports gradio.

`app` puts together the `api` and the `tabs`, which are made of `widgets`. All of them work through three modules:
`host` checks and queues a call, `public` holds the rules for strangers, and `sources` lists what can be chosen.
"""
