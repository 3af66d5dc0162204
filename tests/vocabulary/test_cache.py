import errno
import os
import pickle
import random
import subprocess
import sys
import zlib
from pathlib import Path

import pytest

from lmfe_heal import Matcher, RegexParser, Vocabulary
from lmfe_heal.errors import UsageError
from lmfe_heal.vocabulary import cache_entry, hub
from lmfe_heal.vocabulary.mapped_tree import MappedTree
from lmfe_heal.vocabulary.readers.sentencepiece import SentencePieceEncoder
from tests.support import sources
from tests.vocabulary import samples


@pytest.fixture
def small(tmp_path):
    return samples.model_folder(tmp_path, samples.byte_level(["</s>", "<b>"]))


def entries(folder):
    return sorted(folder.glob("*.vocabulary"))


def is_warm(vocabulary):
    return isinstance(vocabulary._tree, MappedTree)


def facts(vocabulary):
    arrays = vocabulary._tree.arrays()
    return vocabulary.pieces, vocabulary.eos_token_ids, dict(vocabulary.special_tokens), arrays


def allowed(vocabulary, pattern):
    return list(Matcher(RegexParser(pattern), vocabulary).allowed_tokens())


def test_a_warm_load_equals_a_cold_one(mistral_copy):
    cold, warm = Vocabulary.load(mistral_copy), Vocabulary.load(mistral_copy)
    assert (is_warm(cold), is_warm(warm)) == (False, True)
    assert facts(warm) == facts(cold) == facts(pickle.loads(pickle.dumps(warm)))
    assert allowed(warm, "[a-f ]+") == allowed(cold, "[a-f ]+")
    assert (type(warm._encoder._real), warm._encoder.start_ids) == (SentencePieceEncoder, (1,))
    samples.assert_spells(warm, lead=b" ")


def test_the_key_is_the_content_and_not_the_place_or_the_time(small, cache_folder, tmp_path_factory):
    Vocabulary.load(small)
    elsewhere = samples.model_folder(tmp_path_factory.mktemp("copy"), samples.byte_level(["</s>", "<b>"]))
    assert is_warm(Vocabulary.load(elsewhere))

    path = small / "tokenizer.json"
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(b"<b>", b"<c>"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "<c>" in Vocabulary.load(small).special_tokens

    (small / "generation_config.json").write_text('{"eos_token_id": 259}')
    assert Vocabulary.load(small).eos_token_ids == (259,)
    assert len(entries(cache_folder)) == 3


def test_end_tokens_that_the_caller_chose_are_not_cached(small):
    assert Vocabulary.load(small, eos_token_ids=256).pieces[256] is None
    assert facts(Vocabulary.load(small)) == facts(Vocabulary.load(small, cache=False))


def test_a_gguf_file_that_changes_after_its_start_is_read_again(tmp_path):
    names = [f"t{number}" for number in range(20_000)]
    for last in ("ab", "cd"):
        path = samples.write_gguf(tmp_path / "a.gguf", model="gpt2", tokens=[*names, last], eos_token_id=0)
        loads = [Vocabulary.load(path), Vocabulary.load(path)]
        assert [(is_warm(v), v.pieces[-1]) for v in loads] == [(False, last.encode()), (True, last.encode())]


@pytest.mark.parametrize("name", ["tokenizer.json", "a.gguf"])
def test_a_warm_vocabulary_still_encodes_when_its_file_is_gone(small, name):
    fields = {"tokens": ["a", "b", "ab", "</s>"], "merges": ["a b"], "pre": "gpt-2", "eos_token_id": 3}
    samples.write_gguf(small / "a.gguf", model="gpt2", **fields)
    cold, warm = Vocabulary.load(small / name), Vocabulary.load(small / name)
    (small / name).unlink()
    assert is_warm(warm)
    for vocabulary in (cold, pickle.loads(pickle.dumps(warm)), warm):
        assert vocabulary._encoder.encode("ab") == [cold.pieces.index(b"ab")]


def test_any_damage_is_noticed_and_repaired(small, cache_folder):
    expected = facts(Vocabulary.load(small))
    [entry] = entries(cache_folder)
    whole, chance = entry.read_bytes(), random.Random(0)
    places = [*range(64), *chance.sample(range(len(whole)), 60), len(whole) - 1]
    flipped = [whole[:at] + bytes([whole[at] ^ 1 << chance.randrange(8)]) + whole[at + 1 :] for at in places]
    for damaged in (*flipped, *(whole[:at] for at in places[::5]), whole + b"\0", bytes(len(whole))):
        entry.write_bytes(damaged)
        assert facts(Vocabulary.load(small)) == expected
        assert entry.read_bytes() == whole


def test_one_entry_copied_over_another_is_noticed(small, cache_folder):
    Vocabulary.load(sources.mistral_file())
    [other] = entries(cache_folder)
    expected = facts(Vocabulary.load(small))
    [entry] = set(entries(cache_folder)) - {other}
    entry.write_bytes(other.read_bytes())
    assert facts(Vocabulary.load(small)) == expected


def test_entries_of_another_format_are_not_read(small, monkeypatch):
    Vocabulary.load(small)
    monkeypatch.setattr(cache_entry, "FORMAT", b"next")
    assert not is_warm(Vocabulary.load(small))


@pytest.mark.skipif(sys.byteorder != "little", reason="the checksum is of little-endian arrays")
def test_the_format_is_counted_up_when_the_trees_layout_changes(mistral):
    tree = mistral._tree
    checksum = zlib.crc32(b"".join([tree.text, tree.offsets, *tree.arrays()]))
    assert (cache_entry.FORMAT, checksum) == (b"lmfe-heal vocabulary 2 little", 2845608989)


@pytest.mark.parametrize(
    "damage", ["os.truncate(entry, 0)", "entry.open('r+b').write(bytes(500_000))", "entry.unlink()"]
)
def test_a_file_damaged_while_in_use_changes_no_mask(cache_folder, damage):
    expected = allowed(Vocabulary.load(sources.mistral_file()), "[a-m ]+")
    # In its own process, which a failure would kill.
    script = f"""
import os, pathlib
from lmfe_heal import Matcher, RegexParser, Vocabulary
vocabulary = Vocabulary.load({str(sources.mistral_file())!r})
Matcher(RegexParser("[0-9]+"), vocabulary).allowed_tokens()
entry = pathlib.Path({str(entries(cache_folder)[0])!r})
{damage}
print(*Matcher(RegexParser("[a-m ]+"), vocabulary).allowed_tokens())
"""
    assert list(map(int, subprocess.check_output([sys.executable, "-c", script]).split())) == expected


def test_processes_may_write_read_and_clear_at_once(small, cache_folder):
    script = f"""
from lmfe_heal import Vocabulary
from lmfe_heal.vocabulary.cache_folder import CacheFolder
for round in range(100):
    assert Vocabulary.load({str(small)!r})._tree.prefixes_of(b"ab") == [64, 256]
    for path in CacheFolder.from_environment().files() if round % 3 else ():
        path.unlink(missing_ok=True)
"""
    processes = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert not list(cache_folder.glob("*.partial"))


def test_a_warm_start_imports_no_tokenizer_library_or_hub_client():
    Vocabulary.load(sources.GPT2)
    script = f"""
import sys
from lmfe_heal import Vocabulary
assert Vocabulary.load({sources.GPT2!r})._piece(995) == b" world"
print(*sys.modules)
"""
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"huggingface_hub", "tokenizers", "sentencepiece", "tiktoken", "gguf", "torch"}.isdisjoint(modules)


def test_the_hub_is_asked_again_when_our_note_may_be_stale(tmp_path, cache_folder, monkeypatch):
    repository, asked = tmp_path / "models--some--model", []

    def publish(revision, special):
        (repository / "snapshots" / revision).mkdir(parents=True)
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs" / "main").write_text(revision)
        samples.model_folder(repository / "snapshots" / revision, samples.byte_level(special))

    def download(hub_id, allow_patterns):
        assert all(name.endswith(".json") for name in allow_patterns)
        asked.append(hub_id)
        return repository / "snapshots" / (repository / "refs" / "main").read_text()

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    publish("one", ["</s>"])
    assert [len(Vocabulary.load("some/model")), len(Vocabulary.load("some/model")), len(asked)] == [
        259,
        259,
        1,
    ]
    publish("two", ["</s>", "<b>"])
    assert (len(Vocabulary.load("some/model")), len(asked)) == (260, 2)
    [note] = cache_folder.glob("*.hub")
    note.write_bytes(b"\0\xff")
    assert (len(Vocabulary.load("some/model")), len(asked)) == (260, 3)
    os.utime(note, (0, note.stat().st_mtime - hub.TRUSTED_SECONDS - 1))
    assert (len(Vocabulary.load("some/model")), len(asked)) == (260, 4)


def test_it_can_be_turned_off(small, cache_folder, monkeypatch):
    Vocabulary.load(small, cache=False)
    assert not entries(cache_folder)
    Vocabulary.load(small)
    assert not is_warm(Vocabulary.load(small, cache=False))
    monkeypatch.setenv("LMFE_HEAL_NO_CACHE", "1")
    assert not is_warm(Vocabulary.load(small))


def test_an_unwritable_folder_or_a_full_disk_is_no_error(small, cache_folder, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "replace", fail)
    assert len(Vocabulary.load(small)) == 260
    assert not list(cache_folder.iterdir())
    monkeypatch.setenv("LMFE_HEAL_CACHE_DIR", str(small / "tokenizer.json" / "below a file"))
    assert len(Vocabulary.load(small)) == 260


def test_it_is_bounded_and_removes_only_its_own_oldest_files(mistral_copy, cache_folder, monkeypatch):
    monkeypatch.setenv("LMFE_HEAL_CACHE_MAX_MB", "3")
    (cache_folder / "notes.vocabulary.txt").write_text("mine")
    for end in range(4):
        (mistral_copy.parent / "config.json").write_text(f'{{"eos_token_id": {end}}}')
        Vocabulary.load(mistral_copy)
    assert 0 < sum(entry.stat().st_size for entry in entries(cache_folder)) <= 3_000_000
    assert is_warm(Vocabulary.load(mistral_copy))
    assert (cache_folder / "notes.vocabulary.txt").exists()
    monkeypatch.setenv("LMFE_HEAL_CACHE_MAX_MB", "lots")
    with pytest.raises(UsageError, match="LMFE_HEAL_CACHE_MAX_MB"):
        Vocabulary.load(mistral_copy)
