"""Everything that is kept on disk: run folders, trained detectors and the cache. Each has a format version.

Nothing is pickled, and no file holds a secret. What an earlier release stored opens in every later one, and a file of a
newer format is refused.

| What | Its version mark |
|---|---|
| records | `"format": "mgt-records/1"` on each line, or `mgt-records/2` with an author class, share or spans |
| scores | `"format": "mgt-scores/1"` on each line |
| a build, a trained detector, an evaluation | `"format": 2` and `kind`, in `summary.json` |
| an evaluation's `tables/tables.json` | `mgt-tables/1` |
| a build's `replies.log`, with every prompt and reply | `mgt-replies/1` on its first line |
| `answers.jsonl`, from `detect --out` | `mgt-answers/1` on each line |
| `weights/experts.json` | `mgt-experts/1` |
| `weights/members.json` | `mgt-ensemble/1`, `mgt-windows/1` or `mgt-attribution/1` |
| the weights of `ngrams` and `spans` | the method's `version`, in `summary.json` |
| a study, or a run's `config.yaml` | `format: 1` |

A span covers `text[start:end]`, in Unicode code points. A metric is `value`, `low` and `high`, or a null `value` with a
`reason`. In CSV, a cell that a spreadsheet would run as a formula gets a leading apostrophe.

In a record, `meta.generation` holds a built text's prompt and the settings that ran, and `meta.variant` names them.
`meta.attack` holds an attacked text's `steps`, `models`, `seed`, `variant`, `status`, `copied` columns and damage. A
failed one has a `reason` and no text. `meta.defence` counts changed characters, and `meta.group` names a group of
writers.
"""
