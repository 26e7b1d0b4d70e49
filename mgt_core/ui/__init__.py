"""The Gradio app. Nothing else imports gradio.

`app` puts together the API and the `tabs`, which are made of `widgets`. All of them work through three modules:
`host` checks and queues a call, `public` holds the rules for strangers, and `sources` lists what can be chosen.

A click runs as one of the `jobs`. A local app records it in its `history`, and `job_list` opens it again.
"""
