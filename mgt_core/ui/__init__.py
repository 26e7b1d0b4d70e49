"""The Gradio app: one module per tab. Nothing else imports gradio."""
