# `paper`, and our own further experiments at its scale. It has never been run.
format: 1
extends: paper

disambiguation:
  interventions: true
  decoders: [{name: openai-community/gpt2, language: en}]
  natural_text:
    languages:
      en: google-bert/bert-base-cased
      de: google-bert/bert-base-german-cased
      zh: google-bert/bert-base-chinese

positions:
  sweep: [0, 0.25, 0.5, 0.75, 1]
  word_probe_sentences: 500
  order_by_task: {model: sentence-transformers/paraphrase-multilingual-mpnet-base-v2}
  word_parser: {model: FacebookAI/xlm-roberta-base, train: 900, test: 400, width: 256, epochs: 20, seeds: [1, 2, 3]}
  sharing:
    {again: [eu, en, he, hu, it, ta, tr], max_lines: 2000000, vocabulary: 30000, layers: 6,
     heads: 8, width: 512, narrow: 64, steps: 5000, batch_size: 64}
  tradeoff:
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
