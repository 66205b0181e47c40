"""A run: both studies under one profile, in one folder."""

from polyprobe.experiments import (
    entries,
    interventions,
    languages,
    measuring,
    mixtures,
    natural_text,
    order_by_task,
    pretraining,
    probes,
    proxies,
    replications,
    scores,
    sharing,
    sweep,
    tradeoff,
    word_parser,
)
from polyprobe.experiments.workspace import Workspace


class Run(Workspace):
    """Each call lists its jobs, computes those that are not stored, and gives a tidy frame.

    An argument is one value or several. Left out, it is the profile's.
    """

    # The first study.
    pairs = entries.rated_pairs
    ratings = entries.ratings
    published = entries.published
    papers_models = measuring.papers_models
    measure = measuring.measure_models
    compare_siblings = measuring.compare_siblings
    compare_readouts = measuring.compare_readouts
    compare_on_natural_text = natural_text.compare_on_natural_text
    intervene = interventions.intervene
    keep_whole_words = interventions.keep_whole_words
    compare_sharing = sharing.compare_sharing

    # The second study, on models that we pretrain.
    language = languages.language_jobs
    text = languages.text_sizes
    splits = languages.split_sizes
    typology = proxies.proxies
    type_token_ratio = proxies.type_token_ratios
    pretrain = pretraining.pretraining_losses
    pretrained = pretraining.pretrained_folders
    pretrain_mixtures = mixtures.pretrain_mixtures
    finetune = scores.finetuned_scores
    score_pairs = scores.pair_scores
    phenomena = scores.phenomena
    controls = scores.controls
    replicate = replications.replicate
    parses = sweep.generated_parses
    sweep = sweep.sweep
    probe = probes.probe_sentences
    probe_words = probes.probe_misplaced_words
    probe_controls = probes.probe_controls

    # The second study, on frozen models and on many treebanks.
    order_by_task = order_by_task.order_by_task
    describe_treebanks = tradeoff.describe_treebanks
    probe_roles = tradeoff.role_scores
    repeat_roles = tradeoff.repeat_roles
    parse_tags = tradeoff.parse_tags
    parse_arcs = tradeoff.parse_arcs
    parse_words = word_parser.parse_words
    word_parser_samples = word_parser.word_parser_samples
