# The method in a few minutes: as few of base's experiments as can show it.
format: 1

disambiguation:
  models:
    - distilbert/distilbert-base-uncased
    - dccuchile/distilbert-base-spanish-uncased
    - distilbert/distilbert-base-multilingual-cased
    - {name: google-bert/bert-base-cased, sibling: null} # which spares the interventions on these two
    - google-bert/bert-base-multilingual-cased

positions:
  encodings: [none, absolute, relative]
  seeds: [1]
  sweep: [0, 1] # both ends are among the languages, so they cost nothing more
  sweep_recipe: demo
  # From a local start, a third of base's steps will do: docs/training.md.
  pretraining: {steps: 200, warmup_steps: 30, start: local, unigram_bias: true, mask_probability: 0.3}
  finetuning:
    ud: {epochs: 4, max_dev: 50, max_test: 150}
    ner: {epochs: 2, warmup_steps: 10, max_dev: 50, max_test: 150}
    topic: {max_dev: 50, max_test: 150}
  minimal_pairs: {max_pairs: 100}
  probe_sentences: 500
  word_probe_sentences: 300
  controls: {encodings: [relative]}
  tradeoff: {train: 300, test: 100, epochs: 3}
  word_parser: {model: distilbert/distilbert-base-multilingual-cased, train: 200, test: 80, width: 48, epochs: 4}
