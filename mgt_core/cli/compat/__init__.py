"""IMGTB's and MGT-Eval's commands and files, translated into a study for `mgt compat`. Nothing else knows of them.

Their defaults hold, such as GPT-2 medium, their seeds and no least length. A warning names each key that has no effect
here, and any fallback from CUDA or 16 bits. `--dry-run` only prints the study, and needs no data or models. An API key
in a file is used, and is neither printed nor saved.

We follow each method's authors, so some numbers differ. This list comes from reading IMGTB at `e2cf6b3` and MGT-Eval at
`91cd8d4`. We have not run them.

| What | There | Here |
|---|---|---|
| Long texts | IMGTB reads 512 tokens | read whole, unless a config gives a length |
| Direction | IMGTB's default threshold reverses five metrics | every score rises with machine text |
| NPR | IMGTB also divides by a spread | the authors' ratio |
| Fast-DetectGPT | IMGTB samples, and MGT-Eval may give a posterior | the analytic score |
| GLTR | MGT-Eval's buckets end one rank early | they end at 10, 100 and 1,000 |
| GLTR, Raidar | MGT-Eval's examples fit them on the test labels | fitted on training texts |
| DNA-GPT | each has its own variant | the authors' |
| TOCSIN | MGT-Eval's sigmoid makes high scores tie | the authors' score |
| GREATER | MGT-Eval's adversary changes no text | it does |
| A classifier's machine class | by default 0 in IMGTB, and 1 in MGT-Eval | never guessed |
| A text without a score | gets a default number, or is dropped | a counted refusal |
| Probabilities | by default 0 or 1 in IMGTB, and a fixed sigmoid in MGT-Eval | only from a calibration |
| `human_label` with named splits | IMGTB ignores it | applied |
| Splits | related texts may lie on both sides | they stay together, so a seed draws other texts |
| TPR at a low FPR | given for any sample | n/a with too few human texts |
| Ties in AUPR | MGT-Eval's value depends on the order of rows | as in scikit-learn |
| AUROC of one class | 0 in MGT-Eval | n/a |
| Attacks | their word lists and prompts | ours |
"""
