"""A run: both studies under one profile, in one folder."""

from polyprobe.experiments import (
    Workspace,
    order_by_task,
    penalty,
    positions,
    sharing,
    tradeoff,
    word_parser,
)


class Run(Workspace):
    """Each call lists its jobs, computes those that are not stored, and gives a tidy frame.

    An argument is one value or several. Left out, it is the profile's.
    """

    pairs = penalty.pairs
    ratings = penalty.ratings
    published = penalty.published
    papers_models = penalty.papers_models
    measure = penalty.measure
    compare_siblings = penalty.compare_siblings
    compare_readouts = penalty.compare_readouts
    compare_on_natural_text = penalty.compare_on_natural_text
    intervene = penalty.intervene
    keep_whole_words = penalty.keep_whole_words

    language = positions.language
    text = positions.text
    splits = positions.splits
    typology = positions.typology
    type_token_ratio = positions.type_token_ratio
    pretrain = positions.pretrain
    pretrained = positions.pretrained
    finetune = positions.finetune
    score_pairs = positions.score_pairs
    phenomena = positions.phenomena
    controls = positions.controls
    replicate = positions.replicate
    sweep = positions.sweep
    parses = positions.parses
    probe = positions.probe
    probe_words = positions.probe_words
    probe_controls = positions.probe_controls

    compare_sharing = sharing.compare_sharing
    pretrain_mixtures = sharing.pretrain_mixtures

    describe_treebanks = tradeoff.describe_treebanks
    probe_roles = tradeoff.probe_roles
    repeat_roles = tradeoff.repeat_roles
    parse_tags = tradeoff.parse_tags
    parse_arcs = tradeoff.parse_arcs

    parse_words = word_parser.parse_words
    word_parser_samples = word_parser.word_parser_samples

    order_by_task = order_by_task.order_by_task
