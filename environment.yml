name: polyprobe
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  # No build string: the solver takes the CUDA build where it finds a driver.
  - pytorch=2.13
  - transformers=5.17
  - tokenizers
  - sentencepiece
  - protobuf
  - pandas=3.0
  - pyarrow
  - scipy
  - scikit-learn
  - seaborn=0.13
  - openpyxl
  - pooch
  - pydantic=2
  - regex
  - filelock
  - psutil
  - submitit
  - jupyterlab=4
  - papermill=2.7
  - jupytext
  - ipykernel
  # R, and what pymer4 loads without declaring it.
  - r-base=4.5
  - r-lme4=2.0
  - r-lmertest
  - r-broom
  - r-broom.mixed
  - r-emmeans
  - r-report
  - r-parameters
  - r-performance
  - r-insight
  - r-tibble
  - r-boot
  - rpy2=3.6
  - polars
  - libopenblas # beside MKL, rpy2 cannot load R's API without it
  - pip
  - pip:
      - pymer4==0.9.2
      - minicons==0.3.39
      - great_tables
      - formulae
