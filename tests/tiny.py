"""Tiny models of real architectures, made on the spot."""

import random

import tokenizers
import torch
import transformers

from tests import synthetic

END = "<|endoftext|>"
CHAT = "{% for m in messages %}<|endoftext|>{{ m.role }}: {{ m.content }}\n{% endfor %}<|endoftext|>reply: "
BART_SIZES = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}


def tokenizer(size=420):
    core = tokenizers.ByteLevelBPETokenizer()
    corpus = [synthetic.text(seed) for seed in range(50)]
    core.train_from_iterator(corpus, vocab_size=size, special_tokens=[END, "<pad>"], show_progress=False)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core._tokenizer, eos_token=END, pad_token="<pad>")


def save(folder, model, words):
    model.save_pretrained(folder)
    words.save_pretrained(folder)
    return str(folder)


def gpt2(folder, seed=0, steps=0, positions=256, words=None):
    """With enough steps, it writes the synthetic sentences of label 1."""
    words = words or tokenizer()
    torch.manual_seed(seed)
    sizes = {"n_embd": 32, "n_layer": 1, "n_head": 2, "n_positions": positions}
    dropout = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}
    config = transformers.GPT2Config(vocab_size=len(words), bos_token_id=0, eos_token_id=0, **sizes, **dropout)
    model = transformers.GPT2LMHeadModel(config)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
    for step in range(steps):
        ids = words([synthetic.text(f"lesson {step} {row}", sentences=40) for row in range(2)])["input_ids"]
        batch = torch.tensor([row[:positions] for row in ids])
        model(input_ids=batch, labels=batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return save(folder, model, words)


def chat(folder, model):
    """The same weights, with a chat template."""
    words = tokenizer()
    words.chat_template = CHAT
    return save(folder, transformers.AutoModelForCausalLM.from_pretrained(model), words)


def t5(folder, steps=100):
    """It learns to write each sentinel in turn, with a word after it."""
    words = tokenizer()
    words.add_special_tokens({"unk_token": "<unk>"})
    words.add_tokens([f"<extra_id_{number}>" for number in range(30)], special_tokens=True)
    torch.manual_seed(0)
    sizes = {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 1, "num_heads": 2, "dropout_rate": 0}
    config = transformers.T5Config(vocab_size=len(words), eos_token_id=0, pad_token_id=1, **sizes)
    config.decoder_start_token_id = 1
    model = transformers.T5ForConditionalGeneration(config)
    optimizer, rng = torch.optim.AdamW(model.parameters(), 1e-2), random.Random(0)
    for step in range(steps):
        target = "".join(f"<extra_id_{number}> {rng.choice(synthetic.SLOTS[2])}" for number in range(30))
        ids, labels = (torch.tensor([words(text)["input_ids"]]) for text in (synthetic.text(step, 0, 3), target))
        model(input_ids=ids, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return save(folder, model, words)


def bart(folder):
    words = tokenizer()
    torch.manual_seed(0)
    sizes = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in BART_SIZES.items()}
    special = {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 1, "decoder_start_token_id": 0}
    config = transformers.BartConfig(
        vocab_size=len(words), d_model=32, max_position_embeddings=256, init_std=0.2, **sizes, **special
    )
    return save(folder, transformers.BartForConditionalGeneration(config), words)


def spiece(folder, name, **special):
    """A SentencePiece file, which is all the tokenizer that the published paraphrasers and translators have."""
    import sentencepiece

    corpus = [synthetic.text(seed, sentences=1) for seed in range(300)] + ["lexical = 0 2 4 6 8, order sent /"]
    with (folder / name).open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(corpus), model_writer=file, vocab_size=90, minloglevel=2, num_threads=1,
            character_coverage=1.0, hard_vocab_limit=False, pad_id=0, eos_id=1, unk_id=2, bos_id=-1, **special
        )  # fmt: skip
    return sentencepiece.SentencePieceProcessor(str(folder / name))


def taught(folder, config, words, reply, steps=60):
    """An encoder-decoder that answers everything with one sentence, in the tokenizer's own tokens."""
    torch.manual_seed(0)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
    labels = torch.tensor([words(text_target=reply)["input_ids"]])
    for step in range(steps):
        ids = torch.tensor([words(synthetic.text(step, sentences=1))["input_ids"]])
        model(input_ids=ids, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    return str(folder)


def untrained(folder, config_class, auto=transformers.AutoModelForCausalLM, **settings):
    words = tokenizer()
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    special = {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 1}
    sizes = {config_class.attribute_map.get(key, key): size for key, size in sizes.items()}
    config = config_class(vocab_size=len(words), max_position_embeddings=130, **sizes | special | settings)
    return save(folder, auto.from_config(config), words)


def framed(folder, auto, config_class=transformers.RobertaConfig, **settings):
    """An encoder whose tokenizer has RoBERTa's control tokens, and its limit of 512."""
    words = tokenizer()
    words.add_special_tokens({"mask_token": "<mask>", "cls_token": "<s>"})
    marks = [(END, 0), ("<s>", words.cls_token_id)]
    words.backend_tokenizer.post_processor = tokenizers.processors.RobertaProcessing(*marks, add_prefix_space=False)
    words.model_max_length = 512
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"max_position_embeddings": 514, "initializer_range": 0.1}
    config = config_class(vocab_size=len(words), bos_token_id=0, eos_token_id=0, pad_token_id=1, **sizes | settings)
    return save(folder, auto.from_config(config), words)


def tagger(folder):
    """It takes each word of the third slot, such as river, for a name."""
    framed(folder, transformers.AutoModelForTokenClassification, id2label={0: "O", 1: "B-PER"})
    model = transformers.AutoModelForTokenClassification.from_pretrained(folder)
    words, optimizer = transformers.AutoTokenizer.from_pretrained(folder), torch.optim.AdamW(model.parameters(), 2e-2)
    for step in range(30):
        ids = torch.tensor([words(synthetic.text(step, step % 2, 40))["input_ids"]])
        labels = torch.tensor([[int(words.decode(id).strip() in synthetic.SLOTS[2]) for id in ids[0]]])
        model(input_ids=ids, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return save(folder, model, words)


def classifier(folder, *labels):
    named = {"id2label": dict(enumerate(labels)), "label2id": {label: n for n, label in enumerate(labels)}}
    return framed(folder, transformers.AutoModelForSequenceClassification, **named)
