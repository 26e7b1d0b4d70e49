"""The large models of the papers' own experiments."""

GPT2_XL = "openai-community/gpt2-xl"
GPT_J = "EleutherAI/gpt-j-6b"
GPT_NEO = "EleutherAI/gpt-neo-2.7B"
FALCON = "tiiuae/falcon-7b"
FALCON_INSTRUCT = "tiiuae/falcon-7b-instruct"
GPT_3_5 = "openai:gpt-3.5-turbo"
