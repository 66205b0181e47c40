# The papers' own stimuli and languages, with models that two CPU cores can manage.
format: 1

disambiguation:
  stimuli: {en: raw-c, es: saw-c}
  models: # the base-size ones
    - google-bert/bert-base-cased
    - google-bert/bert-base-uncased
    - dccuchile/bert-base-spanish-wwm-cased
    - dccuchile/bert-base-spanish-wwm-uncased
    - google-bert/bert-base-multilingual-cased
    - distilbert/distilbert-base-uncased
    - dccuchile/distilbert-base-spanish-uncased
    - distilbert/distilbert-base-multilingual-cased
    - albert/albert-base-v1
    - albert/albert-base-v2
    - dccuchile/albert-base-spanish
    - FacebookAI/roberta-base
    - PlanTL-GOB-ES/roberta-base-bne
    - FacebookAI/xlm-roberta-base
  published: true
  decoders: [{name: openai-community/gpt2, language: en}]
  natural_text:
    languages:
      en: google-bert/bert-base-cased
      de: google-bert/bert-base-german-cased
      zh: google-bert/bert-base-chinese
    max_uses: 1600
    precision: bf16

positions:
  # Basque, Hebrew, Italian and Turkish train their parsers on the treebank's dev split.
  # WikiANN (panx) has no labelled test split here, so its dev split serves as one.
  languages:
    fixed-case: null
    fixed-nocase: null
    free-case: null
    free-nocase: null
    eu:
      text: ["source:hplt/eu", "source:ntrex/eu", "source:cc100/eu"]
      ud: {train: "source:ud/eu/dev", test: "source:ud/eu/test"}
      ner: {train: "source:panx/eu/train", test: "source:panx/eu/dev"}
      topic: {train: "source:sib200/eu/train", dev: "source:sib200/eu/dev", test: "source:sib200/eu/test"}
      minimal_pairs: generated
      other_pairs: {BL2MP: "source:bl2mp/eu"}
    en:
      text: ["source:hplt/en", "source:ntrex/en", "source:cc100/en"]
      ud: {train: "source:ud/en/train", dev: "source:ud/en/dev", test: "source:ud/en/test"}
      ner: {train: "source:panx/en/train", test: "source:panx/en/dev"}
      topic: {train: "source:sib200/en/train", dev: "source:sib200/en/dev", test: "source:sib200/en/test"}
      minimal_pairs: generated
      other_pairs: {MultiBLiMP: "source:multiblimp/en"}
    he:
      text: ["source:hplt/he", "source:ntrex/he", "source:cc100/he"]
      ud: {train: "source:ud/he/dev", test: "source:ud/he/test"}
      ner: {train: "source:panx/he/train", test: "source:panx/he/dev"}
      topic: {train: "source:sib200/he/train", dev: "source:sib200/he/dev", test: "source:sib200/he/test"}
      minimal_pairs: generated
      other_pairs: {CLAMS: "source:clams/he"}
    hu:
      text: ["source:hplt/hu", "source:ntrex/hu", "source:cc100/hu"]
      ud: {train: "source:ud/hu/train", dev: "source:ud/hu/dev", test: "source:ud/hu/test"}
      ner: {train: "source:panx/hu/train", test: "source:panx/hu/dev"}
      topic: {train: "source:sib200/hu/train", dev: "source:sib200/hu/dev", test: "source:sib200/hu/test"}
      minimal_pairs: generated
    it:
      text: ["source:hplt/it", "source:ntrex/it", "source:cc100/it"]
      ud: {train: "source:ud/it/dev", test: "source:ud/it/test"}
      ner: {train: "source:panx/it/train", test: "source:panx/it/dev"}
      topic: {train: "source:sib200/it/train", dev: "source:sib200/it/dev", test: "source:sib200/it/test"}
      minimal_pairs: generated
    ta:
      text: ["source:hplt/ta", "source:ntrex/ta", "source:cc100/ta"]
      ud: {train: "source:ud/ta/train", dev: "source:ud/ta/dev", test: "source:ud/ta/test"}
      ner: {train: "source:panx/ta/train", test: "source:panx/ta/dev"}
      topic: {train: "source:sib200/ta/train", dev: "source:sib200/ta/dev", test: "source:sib200/ta/test"}
      minimal_pairs: generated
    tr:
      text: ["source:hplt/tr", "source:ntrex/tr", "source:cc100/tr"]
      ud: {train: "source:ud/tr/dev", test: "source:ud/tr/test"}
      ner: {train: "source:panx/tr/train", test: "source:panx/tr/dev"}
      topic: {train: "source:sib200/tr/train", dev: "source:sib200/tr/dev", test: "source:sib200/tr/test"}
      minimal_pairs: generated
      other_pairs: {MultiBLiMP: "source:multiblimp/tr", TurBLiMP: "source:turblimp/base"}
  encodings: [none, absolute, relative, zeroed]
  seeds: [1, 2, 3]
  grambank: true
  sweep: [0, 0.25, 0.5, 0.75, 1]
  corpus: {vocabulary: 2000, validation_lines: 300}
  model: {layers: 2, heads: 4, width: 96, max_length: 128, dropout: 0, initial_sd: 0.05}
  pretraining: # docs/training.md
    steps: 1400
    batch_size: 28
    even_batches: true
    mask_probability: 0.35
    optimizer: muon
    learning_rate: 5.0e-3
    muon_learning_rate: 0.01
    warmup_steps: 60
    schedule: linear
    start: local
    unigram_bias: true
    precision: native
    evaluate_every: 100
  finetuning:
    ud: {epochs: 4, batch_size: 16, learning_rate: 4.0e-3, warmup_steps: 20, schedule: linear, precision: native, max_train: 800, max_dev: 100, max_test: 500}
    ner: {epochs: 3, batch_size: 16, learning_rate: 2.0e-3, warmup_steps: 50, max_train: 1200, max_dev: 200, max_test: 500}
    topic: {epochs: 4, batch_size: 16, learning_rate: 2.0e-3, warmup_steps: 30, schedule: linear}
  encoders: [sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2]
  encoder_seeds: 1
  encoder_finetuning: # docs/training.md
    ud: {learning_rate: 4.0e-4, max_train: 400, max_dev: 40, max_test: 250}
    ner: {learning_rate: 2.0e-4, max_train: 700, max_dev: 100, max_test: 500}
    topic: {learning_rate: 2.0e-4, max_dev: 50}
  minimal_pairs: {max_pairs: 500}
  probe_sentences: 4000
  controls: {encodings: null}
  replications: {languages: [eu, tr], seeds: [1], starts: [random]}
  sharing: {languages: [eu, en, he, hu, it, ta, tr], again: [eu, en, he, hu, it, ta, tr], checks: []}
  tradeoff:
    model: google-bert/bert-base-multilingual-cased
    second_model: FacebookAI/xlm-roberta-base
    again: [de, en, es, eu, he, hu, id, ko, lt, tr]
    epochs: 6
    treebanks:
      af: ["source:ud/af/dev", "source:ud/af/test", "source:ud/af/train"]
      be: ["source:ud/be/dev", "source:ud/be/test"]
      bg: ["source:ud/bg/dev", "source:ud/bg/test"]
      cs: ["source:ud/cs/dev", "source:ud/cs/test"]
      cy: ["source:ud/cy/dev", "source:ud/cy/test", "source:ud/cy/train"]
      de: ["source:ud/de/dev", "source:ud/de/test"]
      el: ["source:ud/el/dev", "source:ud/el/test", "source:ud/el/train"]
      en: ["source:ud/en/dev", "source:ud/en/test"]
      es: ["source:ud/es/dev", "source:ud/es/test"]
      et: ["source:ud/et/dev", "source:ud/et/test"]
      eu: ["source:ud/eu/dev", "source:ud/eu/test"]
      fa: ["source:ud/fa/dev", "source:ud/fa/test"]
      fr: ["source:ud/fr/dev", "source:ud/fr/test", "source:ud/fr/train"]
      ga: ["source:ud/ga/dev", "source:ud/ga/test"]
      he: ["source:ud/he/dev", "source:ud/he/test"]
      hr: ["source:ud/hr/dev", "source:ud/hr/test"]
      hu: ["source:ud/hu/train", "source:ud/hu/dev", "source:ud/hu/test"]
      hy: ["source:ud/hy/dev", "source:ud/hy/test", "source:ud/hy/train"]
      id: ["source:ud/id/dev", "source:ud/id/test"]
      it: ["source:ud/it/dev", "source:ud/it/test"]
      it-partut: {repeats: it, files: ["source:ud/it-partut/dev", "source:ud/it-partut/test", "source:ud/it-partut/train"]}
      ka: ["source:ud/ka/dev", "source:ud/ka/test"]
      ko: ["source:ud/ko/dev", "source:ud/ko/test"]
      la: ["source:ud/la/dev", "source:ud/la/test"]
      lt: ["source:ud/lt/dev", "source:ud/lt/test"]
      lv: ["source:ud/lv/dev"]
      nl: ["source:ud/nl/dev", "source:ud/nl/test"]
      no: ["source:ud/no/dev", "source:ud/no/test"]
      pl: ["source:ud/pl/dev", "source:ud/pl/test"]
      pt: ["source:ud/pt/dev", "source:ud/pt/test"]
      ro: ["source:ud/ro/dev", "source:ud/ro/test"]
      ru: ["source:ud/ru/dev", "source:ud/ru/test"]
      sk: ["source:ud/sk/dev", "source:ud/sk/test"]
      sl: ["source:ud/sl/dev", "source:ud/sl/test"]
      sv: ["source:ud/sv/dev", "source:ud/sv/test"]
      ta: ["source:ud/ta/train", "source:ud/ta/dev", "source:ud/ta/test"]
      tr: ["source:ud/tr/dev", "source:ud/tr/test"]
      tr-imst: {repeats: tr, files: ["source:ud/tr-imst/dev", "source:ud/tr-imst/test", "source:ud/tr-imst/train"]}
      ur: ["source:ud/ur/dev", "source:ud/ur/test"]
      vi: ["source:ud/vi/dev", "source:ud/vi/test", "source:ud/vi/train"]
      wo: ["source:ud/wo/dev", "source:ud/wo/test", "source:ud/wo/train"]
      zh: ["source:ud/zh/dev", "source:ud/zh/test"]
      fixed-case: {generated: {freedom: 0, case: 1}} # the positive control
      fixed-nocase: {generated: {freedom: 0, case: 0}}
      free-case: {generated: {freedom: 1, case: 1}}
      free-nocase: {generated: {freedom: 1, case: 0}}

# A job's key holds its model's commit. Pinned, a branch that moves voids no stored result.
commits:
  albert/albert-base-v1: 082438ba120d36b97b9288772a41144e941705b9
  albert/albert-base-v2: 8e2f239c5f8a2c0f253781ca60135db913e5c80c
  distilbert/distilbert-base-multilingual-cased: 45c032ab32cc946ad88a166f7cb282f58c753c2e
  distilbert/distilbert-base-uncased: 12040accade4e8a0f71eabdb258fecc2e7e948be
  FacebookAI/roberta-base: e2da8e2f811d1448a5b465c236feacd80ffbac7b
  FacebookAI/xlm-roberta-base: e73636d4f797dec63c3081bb6ed5c7b0bb3f2089
  google-bert/bert-base-cased: cd5ef92a9fb2f889e972770a36d4ed042daf221e
  google-bert/bert-base-chinese: 8f23c25b06e129b6c986331a13d8d025a92cf0ea
  google-bert/bert-base-german-cased: 0b061b4f7ce140d10dce6b6bd8a77da8ec80931b
  google-bert/bert-base-multilingual-cased: 3f076fdb1ab68d5b2880cb87a0886f315b8146f8
  google-bert/bert-base-uncased: 86b5e0934494bd15c9632b12f734a8a67f723594
  openai-community/gpt2: 607a30d783dfa663caf39e06633721c8d4cfcd7e
  sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2: e8f8c211226b894fcb81acc59f3b34ba3efd5f42
