"""A run: both studies under one profile, in one folder."""

from polyprobe.experiments import (
    encoders,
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
    pairs = entries.pairs
    ratings = entries.ratings
    published = entries.published
    papers_models = measuring.papers_models
    measure = measuring.measure
    compare_siblings = measuring.compare_siblings
    compare_readouts = measuring.compare_readouts
    compare_on_natural_text = natural_text.compare_on_natural_text
    intervene = interventions.intervene
    keep_whole_words = interventions.keep_whole_words
    compare_sharing = sharing.compare_sharing

    # The second study, on models that we pretrain.
    language = languages.language
    text = languages.text
    splits = languages.splits
    typology = proxies.typology
    type_token_ratio = proxies.type_token_ratio
    pretrain = pretraining.pretrain
    pretrained = pretraining.pretrained
    pretrain_mixtures = mixtures.pretrain_mixtures
    finetune = scores.finetune
    score_pairs = scores.score_pairs
    phenomena = scores.phenomena
    controls = scores.controls
    replicate = replications.replicate
    parses = sweep.parses
    sweep = sweep.sweep
    probe = probes.probe
    probe_words = probes.probe_words
    probe_controls = probes.probe_controls

    # The second study, on existing models and on many treebanks.
    score_encoders = encoders.score_encoders
    encoder_baselines = encoders.encoder_baselines
    probe_encoders = encoders.probe_encoders
    order_by_task = order_by_task.order_by_task
    describe_treebanks = tradeoff.describe_treebanks
    probe_roles = tradeoff.probe_roles
    repeat_roles = tradeoff.repeat_roles
    parse_tags = tradeoff.parse_tags
    parse_arcs = tradeoff.parse_arcs
    parse_words = word_parser.parse_words
    word_parser_samples = word_parser.word_parser_samples
