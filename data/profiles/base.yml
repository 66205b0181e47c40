# Real pretrained models on bundled stimuli, and tiny models on generated languages.
# Every other profile starts from this one, so its values never change.
# docs/profiles.md explains each key.
format: 1

disambiguation:
  stimuli: {en: demo-en, es: demo-es}
  models:
    - distilbert/distilbert-base-uncased
    - dccuchile/distilbert-base-spanish-uncased
    - distilbert/distilbert-base-multilingual-cased
    - google-bert/bert-base-cased
    - google-bert/bert-base-multilingual-cased
  published: false
  interventions: true

positions:
  languages:
    fixed-case: {generated: {freedom: 0, case: 1}}
    fixed-nocase: {generated: {freedom: 0, case: 0}}
    free-case: {generated: {freedom: 1, case: 1}}
    free-nocase: {generated: {freedom: 1, case: 0}}
  encodings: [none, absolute, relative, rotary, zeroed]
  seeds: [1, 2]
  grambank: false
  sweep: [0, 0.33, 0.67, 1]
  corpus:
    {vocabulary: 220, max_lines: 1000000, validation_lines: 200, typology_lines: 250000, hold_out_tests: true}
  model: {layers: 2, heads: 4, width: 48, max_length: 48, dropout: 0, initial_sd: 0.05}
  pretraining:
    steps: 600
    batch_size: 32
    accumulation: 1
    learning_rate: 4.0e-3
    warmup_steps: 50
    weight_decay: 0.05
    mask_probability: 0.2
    evaluate_every: 50
  finetuning:
    ud: {epochs: 6, batch_size: 24, learning_rate: 5.0e-3, warmup_steps: 30}
    ner: {epochs: 4, batch_size: 24, learning_rate: 5.0e-3, warmup_steps: 20}
    topic: {epochs: 2, batch_size: 24, learning_rate: 3.0e-3, warmup_steps: 20}
  minimal_pairs: {scorer: polyprobe, max_pairs: 150}
  probe_sentences: 1000
  controls: {encodings: [absolute, relative]} # those on whose gates the paper's claims rest
