"""The sentences of methods.md on what a run trained and measured. Each needs its table."""

from collections.abc import Iterator

from polyprobe.book.citations import Citations
from polyprobe.book.materials import as_code, language_names, model_name
from polyprobe.book.usage import Usage
from polyprobe.book.wording import as_text, counted, listed
from polyprobe.experiments.steps import Row
from polyprobe.names import name

OF_OUR_MODELS = ("losses", "scores", "probing", "word_probing", "replications", "mixtures")
SCHEDULES = {"linear": "linearly", "inverse_sqrt": "with the inverse square root of the step"}
ENCODINGS = {
    "none": ("no positions", ""),
    "absolute": ("learned absolute positions", ""),
    "relative": ("relative positions", "huang2020relative"),
    "rotary": ("rotary positions", "su2024roformer"),
}
INTERVENTIONS = {
    "isotropy": "the geometry of the target's vectors",
    "tokenization": "how words are cut into tokens",
    "attention": "the attention from the target to its cue",
}
SHARING = {
    "own": "its own vocabulary and layers",
    "less_text": "the same, on a part of its text",
    "shared_vocabulary": "a vocabulary trained on all the languages",
    "matched_vocabulary": "its own vocabulary, so small that it cuts words as finely as the shared",
    "whole_target": "the shared vocabulary, with each pseudo-homonym as one token",
    "shared_layers": "its own vocabulary, and one set of layers for all the languages",
    "all": "both the vocabulary and the layers shared",
    "untrained": "no training",
}
PROXIES = {
    "av": ("the accessor variety of subwords", "poelman2025confounding"),
    "eta": ("their accessor efficiency η", "poelman2025confounding"),
    "mattr": ("their moving-average type-token ratio", "covington2010mattr"),
    "fertility": ("the number of subwords in a word", ""),
    "hde": ("the entropy of head direction", "futrell2015order"),
    "roe": ("the entropy of the order of a head's relations", "futrell2015order"),
    "so_roe": ("the entropy of the order of subject and object", "futrell2015order"),
}
TASKS = {
    "ud": (
        "Parsing was scored by labelled and unlabelled attachment (LAS and UAS), on the best "
        "single-root tree from a biaffine head",
        "dozat2017biaffine",
    ),
    "ner": ("Named entities were scored by micro-averaged F1 over spans", ""),
    "topic": ("Topic classification was scored by accuracy and macro F1", ""),
}


def describe_training(run: Usage, cite: Citations) -> list[str]:
    return [*_pretraining(run, cite), *_finetuning(run), *_sharing(run, cite)]


def describe_measures(run: Usage, cite: Citations) -> list[str]:
    parts = (_disambiguation, _capacity, _typology, _tasks, _probes, _tradeoff, _competent_models)
    paragraphs = [" ".join(sentences(run, cite)) for sentences in parts]
    return [paragraph for paragraph in paragraphs if paragraph]


def has_pretrained(run: Usage) -> bool:
    """Whether it has used the profile's recipe. The sweep has one of its own."""
    in_a_cell = "pretrain" in run.jobs and not run.measured("sweep")
    return bool(run.setting("positions")) and (run.measured(*OF_OUR_MODELS) or in_a_cell)


def _cited(words: str, key: str, cite: Citations) -> str:
    return f"{words} {cite(key)}" if key else words


def _pretraining(run: Usage, cite: Citations) -> Iterator[str]:
    if has_pretrained(run):
        yield " ".join(_our_models(run, cite))
        yield " ".join(_recipe(run.setting("positions", "pretraining"), cite))
    if run.measured("sweep"):
        recipe = run.setting("positions", "sweep_recipe")
        how = f"as in polyprobe's profile `{recipe}`" if recipe else "small"
        settings = listed(f"{value:g}" for value in run.values("setting", "sweep"))
        yield (
            f"In a sweep over generated languages, we set freedom or case to {settings}, and "
            "measured the LAS that is lost without positions, against relative ones. These models "
            f"were {how}."
        )


def _our_models(run: Usage, cite: Citations) -> Iterator[str]:
    model = run.setting("positions", "model")
    corpus = run.setting("positions", "corpus")
    codes = run.values("language", *OF_OUR_MODELS)
    of_languages = f" of {language_names(codes)}" if codes else ""
    yield (
        f"We pretrained masked language models{of_languages} from scratch. Each had "
        f"{counted(model['layers'], 'layer')} of width {model['width']} with "
        f"{counted(model['heads'], 'head')}, a dropout of {model['dropout']:g}, and sequences of "
        f"up to {model['max_length']} tokens. Its byte-pair vocabulary {cite('sennrich2016bpe')} "
        f"had up to {corpus['vocabulary']:,} subwords, and its text up to "
        f"{corpus['max_lines']:,} lines."
    )
    if corpus.get("hold_out_tests"):
        yield "Lines that held a test sentence were left out of the text."
    for code in codes:
        language = run.setting("positions", "languages", code)
        if language and not language["text"] and not language["generated"]:
            yield f"The text of {language_names([code])} was its treebank's training sentences."

    encodings = run.values("encoding", *OF_OUR_MODELS)
    trained = []
    for encoding in [encoding for encoding in encodings if encoding != "zeroed"]:
        words, key = ENCODINGS.get(encoding, (f"the encoding {as_code(encoding)}", ""))
        trained.append(_cited(words, key, cite))
    if trained:
        yield f"We trained models with {listed(trained)}."
    if "zeroed" in encodings:
        yield "We also zeroed the absolute models' positions after pretraining."
    if run.measured("mixtures"):
        mixed = listed(map(as_code, run.values("mixture", "mixtures")))
        yield f"For {mixed}, one model and one vocabulary were trained on several languages."
    repeated = language_names(run.values("language", "replications"))
    seeds = run.values("pretraining_seed", "replications")
    if len(seeds) > 1:
        yield f"For {repeated}, we pretrained with {len(seeds)} seeds."
    if len(run.values("start", "replications")) > 1:
        yield (
            f"For {repeated}, we compared a random initialisation with one in which the first "
            "layer's heads prefer neighbouring tokens."
        )


def _recipe(recipe: Row, cite: Citations) -> Iterator[str]:
    sequences = recipe["batch_size"] * recipe["accumulation"]
    about = "about " if recipe.get("even_batches") else ""
    yield (
        f"Pretraining took {counted(recipe['steps'], 'update')} of {about}{sequences} sequences, "
        f"with {100 * recipe['mask_probability']:g}% of the tokens masked and the seed "
        f"{recipe.get('seed', 0)}."
    )
    yield _optimizer(recipe, cite)
    if recipe.get("start") == "local":
        yield (
            "With absolute or relative positions, the first layer's heads were initialised to "
            "prefer neighbouring tokens."
        )
    if recipe.get("unigram_bias"):
        yield "The output's bias was initialised to the tokens' log frequencies."


def _optimizer(recipe: Row, cite: Citations) -> str:
    optimizer = (
        f"AdamW {cite('loshchilov2019adamw')} at a learning rate of {recipe['learning_rate']:g}"
    )
    if recipe.get("optimizer") == "muon":
        optimizer = (
            f"Muon {cite('jordan2024muon')} at a learning rate of {recipe['muon_learning_rate']:g} "
            f"for the layers' matrices, and {optimizer} for the rest"
        )
    return f"We used {optimizer}, with {_schedule(recipe)}."


def _schedule(recipe: Row) -> str:
    return (
        f"a weight decay of {recipe['weight_decay']:g} and "
        f"{counted(recipe['warmup_steps'], 'step')} of warm-up, after which the rate fell "
        f"{SCHEDULES[recipe.get('schedule', 'inverse_sqrt')]}"
    )


def _finetuning(run: Usage) -> Iterator[str]:
    items = []
    for task in run.values("task", "scores"):
        recipe = run.setting("positions", "finetuning", task)
        if not recipe:  # minimal pairs need none
            continue
        scores = run.table("scores")
        seeds = scores["seed"][scores["task"] == task].nunique()
        item = (
            f"- {as_text(name(task))}: {counted(recipe['epochs'], 'epoch')} in batches of "
            f"{recipe['batch_size']}, at a learning rate of {recipe['learning_rate']:g}, with "
            f"{_schedule(recipe)}. We used {counted(seeds, 'seed')}"
        )
        limits = [
            f"{recipe[f'max_{split}']:,} {split}"
            for split in ("train", "dev", "test")
            if recipe.get(f"max_{split}")
        ]
        items.append(f"{item}, and at most {listed(limits)} sentences." if limits else f"{item}.")
    if items:
        yield "We fine-tuned these models, chose the epoch on the dev split, and tested once:"
        yield "\n".join(items)


def _sharing(run: Usage, cite: Citations) -> Iterator[str]:
    design = run.setting("positions", "sharing")
    if not design or not run.measured("sharing"):
        return
    widths = " or ".join(f"{width:g}" for width in run.values("width", "sharing"))
    yield (
        "To find what sharing between languages costs, we pretrained small masked models of "
        f"{language_names(run.values('language', 'sharing'))}. They had "
        f"{counted(design['layers'], 'layer')} of width {widths}, relative positions "
        f"{cite('huang2020relative')} and vocabularies of about {design['vocabulary']:,} subwords "
        f"at most, and took {counted(design['steps'], 'update')} of {design['batch_size']} "
        f"sequences from each language. {_optimizer(run.setting('positions', 'pretraining'), cite)}"
        " The first layer's heads were initialised to prefer neighbouring tokens."
        " Before training, pairs of words of like frequency were spelt as one, a *pseudo-homonym*. "
        "A model's score is the AUC with which the cosine similarity of two held-out uses tells "
        "whether they were the same word, averaged over the pseudo-homonyms. A language had these "
        "conditions:"
    )
    conditions = run.values("condition", "sharing")
    yield "\n".join(f"- `{c}`: {words}." for c, words in SHARING.items() if c in conditions)


def _disambiguation(run: Usage, cite: Citations) -> Iterator[str]:
    if run.measured("r2", "best_r2", "natural_text", "interventions", "whole_words"):
        yield (
            f"Following {cite.in_text('trott2026capacity')}, a target word's vector in a layer is "
            "the mean of its tokens' hidden states. A layer's R² is the squared Pearson "
            "correlation, over pairs of sentences, between the cosine distance of the target's two "
            "vectors and the pair's rated relatedness. A model's score is the R² of its best "
            "layer. Its 95% interval comes from a jackknife over words on Fisher's z, with "
            "Student's t."
        )
    if run.measured("best_r2"):
        yield "We also computed Spearman's ρ, and an R² that is cross-validated by word."
    if run.measured("auc"):
        yield "Ratings of yes or no were also scored by the area under the ROC curve."
    if run.measured("siblings"):
        yield (
            "The multilingual penalty is the best R² of a monolingual model minus that of its "
            "multilingual sibling, with a paired jackknife over words."
        )
    if "repeat" in run.values("readout", "r2_by_cue"):
        yield (
            "So that a causal model could see the whole sentence, we gave it the sentence twice, "
            "and read the target from the second copy."
        )
    if run.measured("natural_text"):
        natural = run.setting("disambiguation", "natural_text") or {}
        codes = run.values("language", "natural_text")
        yield (
            f"On natural text in {language_names(codes)}, we compared each language's own model "
            "with a multilingual one."
        )
        if natural.get("window"):
            yield (
                f"They read {natural['window']} tokens on each side of the target, unless the "
                "stimuli had a window of their own."
            )
        if natural.get("max_uses"):
            yield f"We sampled at most {natural['max_uses']:,} uses for each language."


def _capacity(run: Usage, cite: Citations) -> Iterator[str]:
    if run.measured("isotropy"):
        yield (
            "For each sentence and layer, we took three measures of isotropy from "
            f"{cite.in_text('trott2026capacity')}: the mean cosine distance between its token "
            "vectors, the same after subtracting their mean (centered isotropy), and their mean "
            "cosine similarity to that mean."
        )
    if run.measured("spread"):
        yield (
            f"Across sentences, we measured IsoScore {cite('rudman2022isoscore')} and the "
            "similarity between the tokens of different sentences."
        )
    if run.measured("attention"):
        yield (
            "A head's attention to the cue is the mean of its weights from the target's tokens to "
            "those of the disambiguating word."
        )
    if run.measured("tokens"):
        yield "We counted the tokens into which each model cuts the target and the sentence."
    if run.measured("interventions"):
        factors = run.values("factor", "interventions")
        changed = listed(INTERVENTIONS.get(factor, as_text(factor)) for factor in factors)
        yield f"We intervened on {changed}, and measured the change in the siblings' best R²."
    if run.measured("whole_words"):
        yield "We also scored only the pairs whose target both siblings keep as one token."


def _typology(run: Usage, cite: Citations) -> Iterator[str]:
    measures = run.values("measure", "typology")
    proxies = [_cited(*PROXIES[measure], cite) for measure in PROXIES if measure in measures]
    if proxies:
        yield (
            f"Following {cite.in_text('tatariya2025interplay')}, we described each language by "
            f"{listed(proxies)}."
        )
    if run.measured("type_token_ratio"):
        yield "We also computed the type-token ratio of whole words."
    if "p_fig8_coverage" in run.exhibits:
        yield (
            "We measured how well samples of languages cover Grambank's word-order values "
            f"{cite('ploeger2025sampling')}."
        )


def _tasks(run: Usage, cite: Citations) -> Iterator[str]:
    tasks = run.values("task", "scores")
    for task, (words, key) in TASKS.items():
        if task in tasks:
            yield f"{_cited(words, key, cite)}."
    if "minimal_pairs" in tasks:
        yield (
            "A minimal pair counted as right if the acceptable sentence had the higher summed "
            f"pseudo-log-likelihood {cite('salazar2020scoring')}, and a tie as half."
        )
        if "accuracy_l2r" in run.values("metric", "scores"):
            yield f"We also scored with a word's later tokens masked {cite('kauf2023scoring')}."
        if most := run.setting("positions", "minimal_pairs", "max_pairs"):
            yield f"We scored at most {most:,} pairs of a set."
    if any(each.startswith("generated") for each in run.values("set", "phenomena")):
        yield (
            "We made minimal pairs automatically from the treebanks, by breaking a verb's "
            "agreement or the order of two words. No person checked them."
        )
    controls = run.values("control", "controls")
    rivals = {"untrained": "models without pretraining", "baseline": "simple baselines"}
    frozen = model_name(run.setting("positions", "controls", "pretrained"))
    rivals["pretrained"] = f"a head trained on the frozen {frozen}"
    if controls:
        yield f"The controls were {listed(rivals[c] for c in rivals if c in controls)}."


def _probes(run: Usage, cite: Citations) -> Iterator[str]:
    if run.measured("probing"):
        yield (
            f"For Bigram Shift {cite('conneau2018probing')}, a logistic regression on each layer's "
            "mean vector told whether two neighbouring words of a sentence had been swapped."
        )
    if run.measured("word_probing"):
        yield "A logistic regression on one word's vector told whether that word was out of place."


def _tradeoff(run: Usage, cite: Citations) -> Iterator[str]:
    design = run.setting("positions", "tradeoff")
    if run.measured("treebanks"):
        yield (
            "A treebank's case marking is the total variation between the `Case` features of its "
            "subjects and of its objects. Its freedom of word order is the entropy of their order "
            f"{cite('futrell2015order')}."
        )
    if not design or not run.measured("tradeoff"):
        return
    treebanks = counted(len(run.values("language", "tradeoff")), "treebank")
    yield (
        f"On {treebanks}, we crossed word order (intact, shuffled, or no positions) with "
        "morphology (present or removed)."
    )
    instruments = run.values("instrument", "tradeoff")
    if "frozen" in instruments:
        yield (
            f"A logistic regression on the frozen {model_name(design['model'])} told subject from "
            "object by the difference of the two nouns' vectors, with five-fold cross-validation "
            f"on up to {design['clauses']} clauses. Lemmas stood for words without morphology."
        )
    if "second model" in run.values("check", "tradeoff_checks"):
        yield f"We repeated this with {model_name(design['second_model'])}."
    if "parser" in instruments:
        yield (
            f"We trained a two-layer biaffine parser {cite('dozat2017biaffine')} on gold parts of "
            f"speech, with and without gold features, for {counted(design['epochs'], 'epoch')} on "
            f"{design['train']:,} sentences. We measured its LAS, and its balanced accuracy for "
            f"subject against object, on {design['test']:,} others."
        )


def _competent_models(run: Usage, cite: Citations) -> Iterator[str]:
    if run.measured("word_parser"):
        model = model_name(run.setting("positions", "word_parser", "model"))
        kinds = {"forms": "word forms", "lemmas": "lemmas", "random": "random vectors"}
        words = [kinds.get(kind, as_text(kind)) for kind in run.values("words", "word_parser")]
        treebanks = counted(len(run.values("language", "word_parser")), "treebank")
        yield (
            f"On {treebanks}, we trained a two-layer biaffine parser {cite('dozat2017biaffine')} "
            f"on the frozen static word vectors of {model}, with and without relative positions. "
            f"It was given {listed(words)} in turn. Sentences were matched in length across "
            "treebanks."
        )
    if run.measured("order_by_task"):
        model = model_name(run.setting("positions", "order_by_task", "model"))
        kinds = {"topic": "topics", "ner": "named entities", "ud": "parsing"}
        tasks = [kinds.get(task, as_text(task)) for task in run.values("task", "order_by_task")]
        yield (
            f"To see which tasks need word order, we trained new heads for {listed(tasks)} on the "
            f"frozen {model}, on intact and on shuffled words, in "
            f"{language_names(run.values('language', 'order_by_task'))}."
        )
