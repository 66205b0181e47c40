"""The model that is scored is the one that the user means, whether loaded, saved or on the hub."""

import hashlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import MethodType

import accelerate
import numpy as np
import pytest
import torch
import transformers
from accelerate.utils import convert_outputs_to_fp32
from conftest import make_pairs, open_run, real_model, use_as_hub, write
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, AutoTokenizer

import polyprobe as pp
from polyprobe import pretrained
from polyprobe.book.provenance import record_provenance
from polyprobe.experiments import entries, training
from polyprobe.experiments.entries import _load
from polyprobe.preparing import fetching

pytestmark = pytest.mark.filterwarnings("ignore::polyprobe.errors.InputWarning")

PIECES = ["<s>", "<mask>", "<start>", "<stop>", *"abcdefg", "ab", "cd"]
TEXT = "ab cd e f"
IDS = torch.tensor([[PIECES.index(piece) for piece in ["<s>", *TEXT.split()]]])
OLD = "1" * 40
NEW = "2" * 40
PROFILE = "positions: null\ndisambiguation: {models: [lab/lm]}"


def spelling(pieces=PIECES, **roles):
    merges = [tuple(piece) for piece in ("ab", "cd") if piece in pieces]
    inner = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, merges))
    inner.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    inner.add_special_tokens([piece for piece in pieces if piece.startswith("<")])
    roles = {"bos_token": "<s>", "mask_token": "<mask>"} | roles
    return transformers.PreTrainedTokenizerFast(tokenizer_object=inner, **roles)


def network_of(family="llama", loader=AutoModelForCausalLM, seed=0, **settings):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "vocab_size": len(PIECES)}
    sizes |= {"num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.4}
    torch.manual_seed(seed)
    return loader.from_config(transformers.AutoConfig.for_model(family, **sizes | settings)).eval()


def save(folder, network, tokenizer):
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@torch.no_grad()
def plainly(network):
    logits = network(IDS, return_dict=True).logits[0, :-1]
    total = torch.nn.functional.cross_entropy(logits, IDS[0, 1:], reduction="sum")
    return pytest.approx(total.item(), abs=1e-4)


def scored(model):
    return pp.surprisal(model, TEXT, correct=False).surprisal.sum()


# What training or placing has left on a model


def test_a_tokenizer_set_up_for_training_reads_the_whole_text_one_way(tmp_path):
    network = network_of()
    tokenizer = spelling()
    backend = tokenizer.backend_tokenizer
    backend.model.dropout = 1.0
    backend.enable_truncation(2)
    backend.enable_padding(length=9)
    before = backend.to_str()
    for model in [(network, tokenizer), save(tmp_path, network, tokenizer)]:
        assert scored(model) == plainly(network)
        ours = pretrained.load_tokenizer(pretrained.checked(model))
        assert ours.backend_tokenizer.encode(TEXT).tokens == TEXT.split()
    assert backend.to_str() == before


def as_a_trainer_does(network):
    network._original_forward = network.forward
    in_bf16 = torch.autocast("cpu", torch.bfloat16)(network.forward.__func__)
    network.forward = MethodType(convert_outputs_to_fp32(in_bf16), network)


def by_hand(network):
    network.forward = torch.autocast("cpu", torch.bfloat16)(network.forward)


def spread(network):
    accelerate.dispatch_model(network, {"model": "cpu", "lm_head": "cpu"}, force_hooks=True)


@pytest.mark.parametrize(
    "steps", [[as_a_trainer_does], [as_a_trainer_does] * 2, [by_hand], [spread, by_hand], [spread]]
)
def test_wrappers_of_forward_are_left_behind(steps):
    network = network_of(attention_dropout=0.5)
    expected = plainly(network)
    for step in steps:
        step(network)
    network.train()
    before = [dict(vars(module)) for module in network.modules()]
    assert scored((network, spelling())) == expected
    assert [vars(module) for module in network.modules()] == before
    ours = pretrained.load_model(pretrained.checked((network, spelling())), causal_lm=True)
    assert not any({"forward", "to", "_hf_hook"} & set(vars(part)) for part in ours.modules())


def test_a_users_own_forward_is_kept_or_refused():
    network = network_of()
    block = network.model.layers[0].mlp
    original = block.forward
    block.forward = MethodType(lambda self, x: 0 * x, block)
    assert scored((network, spelling())) == plainly(network)
    block.forward = lambda x: 2 * original(x)
    with pytest.raises(pp.InputError, match="`forward` of its LlamaMLP"):
        scored((network, spelling()))


def test_offloaded_weights_are_refused():
    network = accelerate.cpu_offload(network_of(), torch.device("cpu"))
    with pytest.raises(pp.InputError, match="device_map"):
        scored((network, spelling()))


def test_a_callers_autocast_changes_nothing():
    network = network_of()
    expected = plainly(network)
    with torch.autocast("cpu", torch.bfloat16):
        assert scored((network, spelling())) == expected
        assert torch.is_autocast_enabled("cpu")


def test_flash_attention_gives_way_to_a_kernel_that_takes_our_masks(tmp_path):
    network = network_of()
    expected = plainly(network)
    file = save(tmp_path, network, spelling()) / "config.json"
    flash = {"attn_implementation": "flash_attention_2"}
    write(file, json.dumps(json.loads(file.read_text()) | flash))
    network.config._attn_implementation = "flash_attention_2"
    assert scored((network, spelling())) == expected
    assert scored(tmp_path) == expected
    assert network.config._attn_implementation == "flash_attention_2"


def test_a_config_that_asks_for_tuples_is_overruled(tmp_path):
    network = network_of(return_dict=False)
    for model in [(network, spelling()), save(tmp_path, network, spelling())]:
        assert scored(model) == plainly(network_of())
        bare = pretrained.load_model(pretrained.checked(model))
        assert len(bare(IDS, output_hidden_states=True).hidden_states) == 3
    assert network.config.return_dict is False


@pytest.mark.parametrize("family", ["bert", "albert"])
def test_a_model_with_all_its_pretraining_heads_is_a_masked_model(family):
    network = network_of(family, transformers.AutoModelForPreTraining)
    ids = IDS[0, 1:]
    masked = torch.where(torch.eye(len(ids), dtype=torch.bool), PIECES.index("<mask>"), ids)
    logits = network(masked).prediction_logits.diagonal().T
    expected = -torch.nn.functional.cross_entropy(logits, ids, reduction="sum").item()
    (found,) = pp.pseudo_log_likelihood((network, spelling()), TEXT)
    assert found == pytest.approx(expected, abs=1e-4)


# Another model's tokenizer


@pytest.mark.parametrize(("weights", "words"), [("cased", "uncased"), ("uncased", "cased")])
def test_the_two_berts_do_not_take_each_others_tokenizers(tmp_path, weights, words):
    config = transformers.AutoConfig.from_pretrained(real_model(f"google-bert/bert-base-{weights}"))
    config.update({"hidden_size": 12, "intermediate_size": 12, "num_hidden_layers": 1})
    network = AutoModelForMaskedLM.from_config(config)
    tokenizer = AutoTokenizer.from_pretrained(real_model(f"google-bert/bert-base-{words}"))
    for model in [(network, tokenizer), save(tmp_path, network, tokenizer)]:
        with pytest.raises(pp.InputError, match="tokenizer does not belong"):
            pp.measure(model, make_pairs("bank", "the river bank", "a bank loan"))


def test_a_tokenizer_of_the_right_size_is_compared_with_the_saved_one(tmp_path):
    network = AutoModelForCausalLM.from_pretrained(save(tmp_path, network_of(), spelling()))
    with pytest.raises(pp.InputError, match="renumbers"):
        scored((network, spelling([*PIECES[:4], *reversed(PIECES[4:])])))
    extended = spelling()
    extended.add_special_tokens({"pad_token": "<pad>"})
    assert scored((network, extended)) == plainly(network)

    retrained = spelling([*PIECES[:4], "h", *PIECES[4:]])
    network.resize_token_embeddings(len(retrained), mean_resizing=False)
    assert np.isfinite(scored((network, retrained)))


@pytest.mark.parametrize(
    ("settings", "as_pair", "as_folder"),
    [
        ({"vocab_size": 21}, True, True),
        ({"vocab_size": 512}, True, True),
        ({"vocab_size": 8000}, False, True),
        ({"vocab_size": 301}, False, False),
        ({"vocab_size": 12}, False, False),
        ({"bos_token_id": 3}, True, True),
        ({"bos_token_id": 7}, False, False),
    ],
)
def test_the_config_says_which_tokenizers_can_fit(tmp_path, settings, as_pair, as_folder):
    pair = network_of(**settings), spelling()
    for model, fits in [(pair, as_pair), (save(tmp_path, *pair), as_folder)]:
        if fits:
            assert scored(model) == plainly(pair[0])
        else:
            with pytest.raises(pp.InputError, match="tokenizer does not belong"):
                scored(model)


# The start token


@pytest.mark.parametrize(
    ("bos", "template", "expected"),
    [
        (2, "{% for m in messages %}{{ m.content + eos_token }}{% endfor %}", "<start>"),
        (2, "<start>{% for m in messages %}{{ m.content }}<stop>{% endfor %}", "<start>"),
        (2, None, "<start>"),
        (2, "{% for m in messages %}<start>{{ m.content }}<stop>{% endfor %}", "<s>"),
        (None, "{% for m in messages %}{{ m.content + eos_token }}{% endfor %}", "<s>"),
        (1, None, "<stop>"),  # the class's default, which here is the mask
    ],
)
def test_without_a_bos_in_the_tokenizer_the_configs_comes_first(bos, template, expected):
    tokenizer = spelling(bos_token=None, eos_token="<stop>", chat_template=template)
    assert PIECES[pretrained.start_token(network_of(bos_token_id=bos), tokenizer)] == expected


# The hub


class Repository(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        *_, revision, name = self.path.split("/")
        hub.asked.append((revision, name))
        if hub.trouble == "silence":
            return hub.woken.wait(5)
        commit = hub.branches.get(revision, revision)
        file = hub.root / commit / name
        body = file.read_bytes() if file.is_file() else b""
        self.send_response(hub.trouble or (200 if body else 404))
        if not body:
            lacking = "EntryNotFound" if file.parent.is_dir() else "RevisionNotFound"
            self.send_header("X-Error-Code", lacking)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", hashlib.sha1(f"{commit}-{name}".encode()).hexdigest())
        self.send_header("Content-Length", len(body))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_GET = do_HEAD

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """lab/lm has two commits, and its branch `main` is at the old one."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Repository) as hub:
        hub.root = tmp_path / "hub"
        hub.networks = {OLD: network_of(seed=1), NEW: network_of(seed=2)}
        for commit, network in hub.networks.items():
            save(hub.root / commit, network, spelling())
        hub.branches = {"main": OLD}
        hub.asked = []
        hub.trouble = None
        hub.woken = threading.Event()
        use_as_hub(monkeypatch, hub, tmp_path / "cache")
        monkeypatch.setattr(pretrained.names, "_SILENT_UNTIL", {})
        monkeypatch.chdir(tmp_path)
        threading.Thread(target=hub.serve_forever, args=[0.01]).start()
        yield hub
        hub.woken.set()
        hub.shutdown()


@pytest.mark.parametrize("name", ["lab/lm", "lab/lm@main"])
def test_a_branch_is_followed_with_one_request(hub, name):
    assert scored(name) == plainly(hub.networks[OLD])
    hub.branches["main"] = NEW
    assert scored(name) == plainly(hub.networks[NEW])
    hub.asked.clear()
    assert scored(name) == plainly(hub.networks[NEW])
    assert scored(f"lab/lm@{OLD}") == plainly(hub.networks[OLD])
    assert hub.asked == [("main", "config.json")]


def test_a_branch_that_moves_during_loading_gives_one_commit(hub):
    pretrained.load_tokenizer(pretrained.checked("lab/lm"))
    hub.branches["main"] = NEW
    loaded, old, new = (pretrained.load_model(f"lab/lm{at}") for at in ("", f"@{OLD}", f"@{NEW}"))
    assert table(loaded).equal(table(old)) and not table(loaded).equal(table(new))


@pytest.mark.parametrize(("trouble", "requests"), [(503, 2), (401, 2), ("silence", 1)])
def test_a_hub_in_trouble_is_not_waited_for(hub, monkeypatch, trouble, requests):
    expected = scored("lab/lm")
    monkeypatch.setattr(pretrained.names, "WAIT_SECONDS", 0.3)
    hub.trouble = trouble
    hub.asked.clear()
    start = time.monotonic()
    assert scored("lab/lm") == scored("lab/lm") == expected
    assert len(hub.asked) == requests
    assert time.monotonic() - start < 5


def test_a_deleted_branch_is_refused(hub):
    hub.branches["draft"] = NEW
    scored("lab/lm@draft")
    del hub.branches["draft"]
    with pytest.raises(pp.InputError, match="the revision"):
        scored("lab/lm@draft")


def test_a_folder_of_the_same_name_does_not_override_a_revision(hub, tmp_path):
    local = network_of(seed=3)
    save(tmp_path / "lab/lm", local, spelling())
    assert scored("lab/lm@main") == plainly(hub.networks[OLD])
    assert scored("lab/lm") == plainly(local)


def test_a_loaded_model_is_compared_with_its_tokenizer_on_the_hub(hub):
    network = AutoModelForCausalLM.from_pretrained("lab/lm")
    with pytest.raises(pp.InputError, match="renumbers"):
        scored((network, spelling([*PIECES[:4], *reversed(PIECES[4:])])))
    assert scored((network, spelling())) == plainly(network)


def table(network):
    return network.get_input_embeddings().weight


def test_a_run_stays_with_its_commit_and_says_so(hub, tmp_path):
    first = open_run(tmp_path, PROFILE)
    jobs = [job for _, job in entries.measurement_jobs(first) if job]
    record_provenance(first, jobs)
    assert not first.told["notes"]

    hub.branches["main"] = NEW
    assert scored("lab/lm") == plainly(hub.networks[NEW])  # which moves the cache's branch too
    later = open_run(tmp_path, PROFILE)
    hub.asked.clear()
    assert later.only([]).weights("lab/lm").fingerprint == OLD
    assert not hub.asked
    assert [job for _, job in entries.measurement_jobs(later) if job] == jobs
    assert f"lab/lm@{NEW}" in later.told["notes"]["lab/lm"]

    fetching.fetch_models(later, jobs)
    assert (OLD, "model.safetensors") in hub.asked
    weights = later.weights("lab/lm")
    measured, _ = _load.__wrapped__(weights, "cpu", "fp32")
    frozen = training.load_frozen.__wrapped__(weights, "cpu").network
    for network in (measured, frozen):
        assert torch.equal(table(network), table(hub.networks[OLD]))

    (tmp_path / "other").mkdir()
    assert open_run(tmp_path / "other", PROFILE).weights("lab/lm").fingerprint == NEW


def test_a_job_refuses_a_folder_that_has_changed_since_its_key(tmp_path):
    folder = save(tmp_path / "model", network_of(), spelling())
    weights = open_run(tmp_path, PROFILE).weights(str(folder))
    network_of(seed=1).save_pretrained(folder)
    with pytest.raises(pp.InputError, match="has changed"):
        _load(weights, "cpu", "fp32")


def test_a_model_from_our_own_loader_can_be_passed_back():
    name = real_model("distilbert/distilgpt2")
    loaded = pretrained.load_model(name, masked_lm=False), pretrained.load_tokenizer(name)
    assert pp.vectors(loaded, ["The [[bank]]."]) == pytest.approx(
        pp.vectors(name, ["The [[bank]]."]), abs=1e-4
    )
