# The papers' models, sources and settings. This needs GPUs: see docs/clusters.md.
format: 1

disambiguation:
  stimuli: {en: raw-c, es: saw-c}
  models:
    - google-bert/bert-base-cased
    - google-bert/bert-base-uncased
    - dccuchile/bert-base-spanish-wwm-cased
    - dccuchile/bert-base-spanish-wwm-uncased
    - google-bert/bert-base-multilingual-cased
    - distilbert/distilbert-base-uncased
    - dccuchile/distilbert-base-spanish-uncased
    - distilbert/distilbert-base-multilingual-cased
    - dccuchile/albert-tiny-spanish
    - albert/albert-base-v1
    - albert/albert-base-v2
    - dccuchile/albert-base-spanish
    - albert/albert-large-v2
    - dccuchile/albert-large-spanish
    - albert/albert-xlarge-v2
    - dccuchile/albert-xlarge-spanish
    - albert/albert-xxlarge-v2
    - dccuchile/albert-xxlarge-spanish
    - FacebookAI/roberta-base
    - PlanTL-GOB-ES/roberta-base-bne
    - FacebookAI/xlm-roberta-base
    - FacebookAI/roberta-large
    - PlanTL-GOB-ES/roberta-large-bne
    - FacebookAI/xlm-roberta-large
  published: true
  interventions: false

positions:
  languages:
    fixed-case: null
    fixed-nocase: null
    free-case: null
    free-nocase: null
    eu:
      text: ["hf://datasets/HuggingFaceFW/fineweb-2/data/eus_Latn/train/*.parquet"]
      ud: {train: "source:ud/eu/train", dev: "source:ud/eu/dev", test: "source:ud/eu/test"}
      ner:
        train: hf://datasets/unimelb-nlp/wikiann/eu/train-00000-of-00001.parquet
        dev: hf://datasets/unimelb-nlp/wikiann/eu/validation-00000-of-00001.parquet
        test: hf://datasets/unimelb-nlp/wikiann/eu/test-00000-of-00001.parquet
      topic: {train: "source:sib200/eu/train", dev: "source:sib200/eu/dev", test: "source:sib200/eu/test"}
      minimal_pairs: hf://datasets/jumelet/multiblimp/eus/data.tsv
    en:
      text: ["hf://datasets/HuggingFaceFW/fineweb/sample/10BT/*.parquet"]
      ud: {train: "source:ud/en/train", dev: "source:ud/en/dev", test: "source:ud/en/test"}
      ner:
        train: hf://datasets/unimelb-nlp/wikiann/en/train-00000-of-00001.parquet
        dev: hf://datasets/unimelb-nlp/wikiann/en/validation-00000-of-00001.parquet
        test: hf://datasets/unimelb-nlp/wikiann/en/test-00000-of-00001.parquet
      topic: {train: "source:sib200/en/train", dev: "source:sib200/en/dev", test: "source:sib200/en/test"}
      minimal_pairs: hf://datasets/jumelet/multiblimp/eng/data.tsv
    he:
      text: ["hf://datasets/HuggingFaceFW/fineweb-2/data/heb_Hebr/train/*.parquet"]
      ud: {train: "source:ud/he/train", dev: "source:ud/he/dev", test: "source:ud/he/test"}
      ner:
        train: hf://datasets/unimelb-nlp/wikiann/he/train-00000-of-00001.parquet
        dev: hf://datasets/unimelb-nlp/wikiann/he/validation-00000-of-00001.parquet
        test: hf://datasets/unimelb-nlp/wikiann/he/test-00000-of-00001.parquet
      topic: {train: "source:sib200/he/train", dev: "source:sib200/he/dev", test: "source:sib200/he/test"}
      minimal_pairs: hf://datasets/jumelet/multiblimp/heb/data.tsv
    hu:
      text: ["hf://datasets/HuggingFaceFW/fineweb-2/data/hun_Latn/train/*.parquet"]
      ud: {train: "source:ud/hu/train", dev: "source:ud/hu/dev", test: "source:ud/hu/test"}
      ner:
        train: hf://datasets/unimelb-nlp/wikiann/hu/train-00000-of-00001.parquet
        dev: hf://datasets/unimelb-nlp/wikiann/hu/validation-00000-of-00001.parquet
        test: hf://datasets/unimelb-nlp/wikiann/hu/test-00000-of-00001.parquet
      topic: {train: "source:sib200/hu/train", dev: "source:sib200/hu/dev", test: "source:sib200/hu/test"}
      minimal_pairs: hf://datasets/jumelet/multiblimp/hun/data.tsv
    it:
      text: ["hf://datasets/HuggingFaceFW/fineweb-2/data/ita_Latn/train/*.parquet"]
      ud: {train: "source:ud/it/train", dev: "source:ud/it/dev", test: "source:ud/it/test"}
      ner:
        train: hf://datasets/unimelb-nlp/wikiann/it/train-00000-of-00001.parquet
        dev: hf://datasets/unimelb-nlp/wikiann/it/validation-00000-of-00001.parquet
        test: hf://datasets/unimelb-nlp/wikiann/it/test-00000-of-00001.parquet
      topic: {train: "source:sib200/it/train", dev: "source:sib200/it/dev", test: "source:sib200/it/test"}
      minimal_pairs: hf://datasets/jumelet/multiblimp/ita/data.tsv
    ta:
      text: ["hf://datasets/HuggingFaceFW/fineweb-2/data/tam_Taml/train/*.parquet"]
      ud: {train: "source:ud/ta/train", dev: "source:ud/ta/dev", test: "source:ud/ta/test"}
      ner:
        train: hf://datasets/unimelb-nlp/wikiann/ta/train-00000-of-00001.parquet
        dev: hf://datasets/unimelb-nlp/wikiann/ta/validation-00000-of-00001.parquet
        test: hf://datasets/unimelb-nlp/wikiann/ta/test-00000-of-00001.parquet
      topic: {train: "source:sib200/ta/train", dev: "source:sib200/ta/dev", test: "source:sib200/ta/test"}
      minimal_pairs: hf://datasets/jumelet/multiblimp/tam/data.tsv
    tr:
      text: ["hf://datasets/HuggingFaceFW/fineweb-2/data/tur_Latn/train/*.parquet"]
      ud: {train: "source:ud/tr/train", dev: "source:ud/tr/dev", test: "source:ud/tr/test"}
      ner:
        train: hf://datasets/unimelb-nlp/wikiann/tr/train-00000-of-00001.parquet
        dev: hf://datasets/unimelb-nlp/wikiann/tr/validation-00000-of-00001.parquet
        test: hf://datasets/unimelb-nlp/wikiann/tr/test-00000-of-00001.parquet
      topic: {train: "source:sib200/tr/train", dev: "source:sib200/tr/dev", test: "source:sib200/tr/test"}
      minimal_pairs: hf://datasets/jumelet/multiblimp/tur/data.tsv
  encodings: [none, absolute, relative, zeroed]
  seeds: [1, 2, 3] # ours: the paper does not say how many
  grambank: true
  sweep: null
  corpus: {vocabulary: 50000, max_lines: 100000000, validation_lines: 10000, typology_lines: 250000}
  model: {layers: 12, heads: 12, width: 768, max_length: 512, dropout: 0.1, initial_sd: 0.02}
  # Table 3. Its 150k steps and 5k between evaluations count batches; ours count updates of four.
  # The learning rates are ours, from the examples of the authors' toolkit.
  pretraining:
    steps: 37500
    batch_size: 128
    accumulation: 4
    learning_rate: 1.0e-4
    warmup_steps: 1500
    weight_decay: 0.05
    mask_probability: 0.12
    evaluate_every: 1250
  finetuning: # Table 4
    ud: {epochs: 20, batch_size: 16, learning_rate: 5.0e-5, warmup_steps: 500}
    ner: {epochs: 5, batch_size: 32, learning_rate: 5.0e-5, warmup_steps: 500}
    topic: {epochs: 20, batch_size: 32, learning_rate: 5.0e-5, warmup_steps: 500}
  minimal_pairs: {max_pairs: null}
  probe_sentences: 20000
  controls: {encodings: null}
  word_probe_sentences: null
  tradeoff: null

execution:
  checkpoint_seconds: 600
  piece_tokens: 16384 # a quarter of the longest batch
  slurm: {gpus: 1, cpus: 8, memory_gb: 64, minutes: 720, jobs_per_task: 1}
