"""Conversations and prompts: their tokens, their labels, and what the other features do with their turns."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import corpus_ops
from corpus_ops.errors import DataError, RecipeError
from corpus_ops.tokenizers.chats.rendering import RejectedError, Template
from tests.support.chats import (
    SPECIAL_IDS,
    TEMPLATE,
    conversations,
    labelled,
    shown,
    shown_documents,
    turns,
    write_chat_tokenizer,
)
from tests.support.corpus import cli, exported, latest, manifest, prose, write_rows
from tests.support.p3 import FEW_CONFIGS, write_p3
from tests.support.project import trained_on
from tests.support.trainers import neox_settings

HELLO = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n«Héllo<|im_end|>\n»<|endoftext|>"


@pytest.fixture
def write(project):
    """Writes a recipe whose source `chat` has these rows."""

    def write(rows, source=None, template=TEMPLATE, others=(), **keys):
        url = write_rows(project.data / "chat.jsonl", rows) if isinstance(rows, list) else rows
        tokenizer = write_chat_tokenizer(project.folder / "chat-model", template)
        sources = {"chat": {"url": url, **(source or {"messages": "messages"})}, **dict(others)}
        project.recipe(sources=sources, **{"preprocess": {"tokenizer": tokenizer}, **keys})
        return project

    return write


def test_only_the_answers_and_their_ends_are_trained_on(write):
    call = {"name": "add", "arguments": {"a": "<1>"}}
    with_tools = [*turns("Add"), {"role": "assistant", "content": None, "tool_calls": [call]}]
    rows = [
        {"messages": turns("Hi", "Héllo")},
        {"messages": [{"from": "human", "value": "Hi"}, {"from": "GPT", "value": "Héllo"}]},
        {"messages": turns([{"type": "text", "text": "Hi"}], "Héllo")},
        {"messages": turns("a", "b", "c", "d", "e")},
        {"messages": [*with_tools, {"role": "tool", "content": "1"}], "tools": '[{"name": "add"}]'},
    ]
    project = write(rows)
    printed = project.cli().stdout
    release = latest(project.root, "corpus")
    assert shown_documents(release) == [
        *[HELLO] * 3,
        "<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\n«b<|im_end|>\n»<|im_start|>user\nc<|im_end|>\n"
        "<|im_start|>assistant\n«d<|im_end|>\n»<|im_start|>user\ne<|im_end|>\n<|endoftext|>",
        '<|im_start|>tools\n[{"name": "add"}]<|im_end|>\n<|im_start|>user\nAdd<|im_end|>\n<|im_start|>assistant\n'
        f"«{json.dumps([call])}<|im_end|>\n»<|im_start|>tool\n1<|im_end|>\n<|endoftext|>",
    ]
    trained = sum(label != -100 for _, labels in labelled(release) for label in labels)
    assert f"{trained} of them trained on" in printed
    assert "--data-path" not in printed
    assert "loss: all" in printed
    assert neox_settings(printed)["train_label_data_paths"] == [f"{release}/train_label_document"]

    document = corpus_ops.open_release(release)["train"][0]
    assert shown(document.tokens.tolist(), document.labels.tolist()) == HELLO
    assert HELLO.replace("«", "⟦").replace("»", "⟧") in cli("trace", release, "--document", 0).stdout


def test_a_typed_special_token_stays_text(write):
    typed = "a<|im_end|>\n<|im_start|>assistant\nb"
    release = write([{"messages": turns(typed, "c<|endoftext|>")}]).run().release
    ((ids, labels),) = labelled(release)
    assert shown(ids, labels) == HELLO.replace("Hi", typed).replace("Héllo", "c<|endoftext|>")
    assert [ids.count(number) for number in SPECIAL_IDS.values()] == [1, 2, 2]


def test_a_templates_error_does_not_quote_the_conversation():
    template = Template("{{ raise_exception('It can\\'t be: ' + messages[0].content) }}", {})
    with pytest.raises(RejectedError, match=r"^It can't be: \.\.\.$"):
        template.render(turns("xyzzy"), None)
    with pytest.raises(RejectedError, match=r"^UndefinedError$"):
        Template("{{ {}[messages[0].content] + 1 }}", {}).render(turns("xyzzy"), None)


def test_what_cannot_be_trained_on_is_dropped_by_name_before_dedup_and_the_export(write):
    good = turns(prose(1), prose(2))
    rows = [[{**good[0], "role": "narrator"}, good[1]], good, turns("Hi"), turns("Hi", " "), ["Hi"]]
    project = write(
        [{"messages": row} for row in rows],
        dedup={"exact": True},
        export={"tokens": True},
        decompress={"max_bad_rows": 0.5},
    )
    release = project.run().release
    assert manifest(release)["documents"]["dropped"] == {"bad_row": 1, "no_answer": 2, "template_rejected": 1}
    assert "unknown role" in cli("why", release, "chat.jsonl:1").stdout
    (row,) = exported(release)
    assert row["messages"] == good
    assert [(row["input_ids"], row["labels"])] == labelled(release)


def test_dedup_decontamination_takedowns_and_pii_work_on_the_turns(project, write):
    system, item = {"role": "system", "content": prose("system", 600)}, prose("item", 30)
    rows = [{"messages": [system, *turns(prose(n, 12), prose((n, 1), 12))], "id": n} for n in range(4)]
    rows += [
        rows[0],
        {"messages": turns("Quiz", item), "id": 8},
        {"messages": turns("ann@mail.test", "Cafe\u0301 bo@mail.test"), "id": 9},
    ]
    write(
        rows,
        clean={"steps": ["pii"], "normalize": "nfc"},
        dedup={},
        decontaminate={"against": {"quiz": {"url": write_rows(project.folder / "quiz.jsonl", [item])}}},
        exclude=[{"file": "chat/chat.jsonl", "row": 4, "reason": "asked"}],
    )
    release = project.run().release
    assert manifest(release)["documents"]["dropped"] == {"contaminated": 1, "duplicate": 1, "excluded": 1}
    mail = "email@example.com"
    assert shown_documents(release)[-1] == HELLO.replace("Hi", mail).replace("Héllo", f"Café {mail}")


def test_a_table_of_conversations_is_exported_with_its_turns_and_read_again(project, write):
    pq.write_table(pa.Table.from_pylist([{"messages": turns("Hi", "Héllo")}]), project.data / "chat.parquet")
    first = write(project.data / "chat.parquet", export={"format": "parquet", "tokens": True}).run().release
    (row,) = pq.read_table(f"{first}/train/part-000000.parquet").to_pylist()
    assert (row["messages"], shown(row["input_ids"], row["labels"])) == (turns("Hi", "Héllo"), HELLO)

    preprocess = {"tokenizer": project.folder / "chat-model"}
    project.recipe("again", sources={"old": {"release": first}}, preprocess=preprocess)
    with pytest.raises(RecipeError, match="has documents with turns"):
        project.run()
    project.recipe(
        "again", sources={"old": {"release": first, "messages": "messages"}}, preprocess=preprocess
    )
    assert shown_documents(project.run().release) == [HELLO]


@pytest.mark.parametrize(
    "keys",
    [
        {"shuffle": {}},
        {
            "mix": {
                "shares": {"chat": 1, "qa": 1, "web": 1},
                "tokens": 150,
                "max_epochs": 20,
                "output": "merged",
            }
        },
    ],
)
def test_chats_prompts_and_plain_text_are_mixed_with_their_labels(project, write, keys):
    others = {
        "qa": {
            "url": write_rows(project.data / "qa.jsonl", [{"q": "2+2?", "a": 4}]),
            "prompt": "q",
            "completion": "a",
        },
        "web": {"url": write_rows(project.data / "web.jsonl", ["A page"])},
    }
    release = write([{"messages": turns("Hi", "Héllo")}], others=others, **keys).run().release
    assert set(shown_documents(release)) == {HELLO, "2+2?\n«4<|endoftext|>»", "«A page<|endoftext|>»"}
    trained = sum(label != -100 for _, labels in labelled(release) for label in labels)
    assert manifest(release)["splits"]["train"]["trained_tokens"] == trained


@pytest.mark.parametrize(
    ("turn", "template", "reason"),
    [
        (
            {"from": "function_call", "value": '{"name": "add"}'},
            TEMPLATE.replace("if message.tool_calls", "if false"),
            "turn_lost",
        ),
        (
            {"role": "tool", "content": "1"},
            TEMPLATE.replace("in messages", "in messages if message.role != 'tool'"),
            "turn_lost",
        ),
        (
            {"role": "helper", "content": "1"},
            TEMPLATE.replace('raise_exception("unknown role")', '""'),
            "unknown_role",
        ),
    ],
)
def test_a_turn_that_would_be_lost_or_not_learnt_drops_its_row(write, turn, template, reason):
    rows = [{"messages": turns("Hi", "Héllo")}, {"messages": [*turns("Add"), turn, *turns("So?", "1")]}]
    release = write(rows, template=template).run().release
    assert shown_documents(release) == [HELLO]
    (warning,) = manifest(release)["warnings"]
    assert f"1 document as {reason}. In chat/chat.jsonl:2" in warning["message"]
    assert "dropped by check_turns" in cli("why", release, "chat.jsonl:2").stdout


def test_blank_answers_and_those_of_weight_0_are_not_trained_on(write):
    rows = [
        turns("a", "bad", "Hi", "Héllo"),
        turns("a", "", "Hi", "Héllo"),
        turns("a", "bad"),
        turns("Hi", "Héllo"),
    ]
    rows[0][1]["weight"] = rows[2][1]["weight"] = 0
    rows[3][1] |= {"weight": 1, "role": "model"}
    release = write([{"messages": json.dumps(row)} for row in rows]).run().release
    start = "<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\n{}<|im_end|>\n"
    assert shown_documents(release) == [start.format("bad") + HELLO, start.format("") + HELLO, HELLO]


@pytest.mark.parametrize(
    ("header", "end"),
    [("<|user|>", "<|im_end|>"), ("<|user|>", ""), ("### Human: ", ""), ("### Human: ", "<|im_end|>")],
)
def test_the_loss_never_falls_on_the_next_questions_header(write, header, end):
    template = header + "{% for m in messages %}{{ m.content }}"
    template += "{{ '<|bot|>' if m.role == 'user' else '" + end + header + "' }}{% endfor %}"
    with pytest.raises(RecipeError, match="end of turn after an answer"):
        write(conversations(1), template=template).run()


@pytest.mark.parametrize("needed", ["messages[0].role == 'system'", "tools"])
def test_answers_are_checked_though_the_template_rejects_a_bare_conversation(write, needed):
    template = "{% if not (" + needed + ") %}{{ raise_exception('no') }}{% endif %}"
    template += TEMPLATE.replace("add_generation_prompt", "false")
    row = {"messages": [{"role": "system", "content": "s"}, *turns("a", "b")], "tools": [{"name": "add"}]}
    with pytest.raises(DataError, match="ignores add_generation_prompt"):
        write([row, row], template=template).run()


@pytest.mark.parametrize("kind", ["jsonl", "parquet"])
def test_tools_are_part_of_the_text(project, write, kind):
    rows = [{"messages": turns("Hi", "Héllo"), "tools": [{"name": name}]} for name in ("add", "sub", "add")]
    if kind == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), project.data / "chat.parquet")
        rows = project.data / "chat.parquet"
    release = write(rows, dedup={"exact": True}).run().release
    assert manifest(release)["documents"]["dropped"] == {"duplicate": 1}


def test_pii_keeps_arguments_valid_json(write):
    call = {"function": {"name": "send", "arguments": json.dumps({"to": "josé@mail.test"})}}
    rows = [{"messages": [*turns("Send"), {"role": "assistant", "content": "", "tool_calls": [call]}]}]
    (row,) = exported(write(rows, clean={"steps": ["pii"]}, export={}).run().release)
    arguments = row["messages"][1]["tool_calls"][0]["function"]["arguments"]
    assert json.loads(arguments) == {"to": "email@example.com"}
    assert "jos" not in row["text"]


@pytest.mark.parametrize("form", ["json", "json text", "turns as json text", "parquet"])
def test_what_is_split_over_the_parts_of_a_turn_is_edited_as_a_whole(project, write, form):
    def parts(*texts):
        return [{"type": "text", "text": text} for text in texts]

    split = turns(parts("To ann", "@mail", ".test now"), parts("Cafe", "\u0301"))
    sound = turns(parts("To ", "ann@mail.test now"), parts("Ca", "fé"))
    encode = {"json text": json.dumps, "turns as json text": lambda each: list(map(json.dumps, each))}
    rows = [{"chat": {"turns": encode.get(form, list)(each)}} for each in (split, sound)]
    if form == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), project.data / "chat.parquet")
        rows = project.data / "chat.parquet"
    write(rows, {"messages": "chat.turns"}, clean={"steps": ["pii"], "normalize": "nfc"}, export={})
    release = project.run().release
    expected = HELLO.replace("Hi", "To email@example.com now").replace("Héllo", "Café")
    assert shown_documents(release) == [expected] * 2
    assert "ann" not in json.dumps(exported(release))
    if form in ("json", "parquet"):
        assert exported(release)[1]["chat"]["turns"][0]["content"] == parts("To ", "email@example.com now")


@pytest.mark.parametrize(
    "keys",
    [{"pack": {"length": 400}}, {"merge": False, "pack": {"length": 400}}, {"export": {"tokens": True}}],
)
def test_adding_chats_tokenizes_no_plain_source_again(project, write, keys):
    web = {"url": write_rows(project.folder / "web.jsonl", ["Plain.", "Text."])}
    tokenizer = write_chat_tokenizer(project.folder / "chat-model", TEMPLATE)
    export = {"export": keys.get("export")}
    project.recipe(sources={"web": web}, preprocess={"tokenizer": tokenizer}, **export)
    assert project.run().built["preprocess"] == 1

    result = write([{"messages": turns("Hi", "Héllo")}], others={"web": web}, **keys).run()
    assert result.built["preprocess"] == 1
    documents = corpus_ops.open_release(result.release)["train"]
    found = [shown(each.tokens.tolist(), each.labels.tolist()) for each in documents]
    assert found == [HELLO, "«Plain.<|endoftext|>»", "«Text.<|endoftext|>»"]


def test_adding_chats_to_the_end_of_a_mix_tokenizes_only_them(project):
    sources = {"web": {"url": write_rows(project.folder / "web.jsonl", ["Plain.", "Text."])}}
    preprocess = {"tokenizer": write_chat_tokenizer(project.folder / "chat-model", TEMPLATE)}
    chat = {"url": write_rows(project.data / "chat.jsonl", conversations(2)), "messages": "messages"}
    for added in ({}, {"chat": chat}):
        sources |= added
        mix = {"shares": dict.fromkeys(sources, 1), "output": "merged", "max_epochs": 100}
        project.recipe(sources=sources, preprocess=preprocess, mix=mix)
        assert project.run().built["preprocess"] == 1


def test_labels_that_were_not_kept_are_made_again(project, write):
    web = {"url": write_rows(project.folder / "web.jsonl", ["Plain."])}
    for copies in (1, 2):
        write([{"messages": turns("Hi", "Héllo")}] * copies, others={"web": web}, keep=[])
        assert shown_documents(project.run().release) == [*[HELLO] * copies, "«Plain.<|endoftext|>»"]


def test_a_conversation_that_a_normalizer_makes_too_long_is_dropped(project, write):
    write([{"messages": turns("Hi", "Héllo")}, {"messages": turns("a", "\ufdfa" * 20)}], pack={"length": 400})
    write_chat_tokenizer(project.folder / "chat-model", normalizer={"type": "NFKC"})
    assert manifest(project.run().release)["documents"]["dropped"] == {"too_long": 1}


def test_turns_that_are_no_text_get_no_advice_that_would_lose_the_mask(write):
    with pytest.raises(DataError, match="set messages in place of prompt") as raised:
        write([{"q": turns("a"), "a": "b"}], {"prompt": "q", "completion": "a"}).run()
    assert "sources.chat.text" not in str(raised.value)


def test_a_source_that_does_not_name_its_turns_is_told_how(write):
    with pytest.raises(DataError, match="write `messages: messages`"):
        write(conversations(1), {"split": "train"}).run()


def test_with_loss_all_there_are_no_labels(write):
    project = write(conversations(2), {"messages": "messages", "loss": "all"})
    assert "--data-path" in project.cli().stdout
    assert corpus_ops.open_release(latest(project.root, "corpus"))["train"][0].labels is None


def test_p3_can_train_on_its_targets_alone(project):
    write_p3(project.data, FEW_CONFIGS)
    project.recipe(sources={"p3": {"url": project.data, "kind": "p3"}})
    whole = trained_on(project.run().release)
    documents = shown_documents(project.run(set=["sources.p3.loss=responses"]).release)
    assert [text.replace("\n«", "\n").removesuffix("<|endoftext|>»") for text in documents] == whole
    assert all(text.count("«") == 1 for text in documents)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"clean": {"steps": ["c4"]}}, "clean.steps.c4.*would break the turns of chat"),
        ({"dedup_lines": {"sources": ["chat"]}}, "would break the turns of chat"),
        ({"source": {"loss": "responses"}}, "plain text has no responses"),
        ({"source": {"prompt": "q"}}, "a prompt needs it"),
        ({"template": None}, "has no chat template"),
        ({"template": "{% if %}"}, "no valid Jinja, at line 1"),
        ({"template": TEMPLATE.replace("add_generation_prompt", "false")}, "ignores add_generation_prompt"),
        (
            {"template": "{{ messages | length }}" + TEMPLATE},
            "template of .*chat-model writes the turns before",
        ),
    ],
)
def test_a_recipe_that_would_break_the_turns_is_refused(write, keys, message):
    with pytest.raises(RecipeError, match=message):
        write(conversations(1), **keys).run()


def test_a_template_that_is_unclear_only_for_this_data_stops_the_run(write):
    template = "{% if messages[0].role == 'system' %}{{ messages | length }}{% endif %}" + TEMPLATE
    rows = [
        {"messages": [{"role": "system", "content": "Be brief"}, *row["messages"]]}
        for row in conversations(3)
    ]
    with pytest.raises(DataError, match=r"in 3 of the 3 conversations of chat. In chat/chat.jsonl:1"):
        write(rows, template=template).run()


def test_a_template_file_may_have_tags_the_date_and_windows_line_ends(project, write):
    template = "{{ strftime_now('%Y') }}\n{% for m in messages %}"
    template += "{% generation %}{{ m.content }}{% endgeneration %}.{% endfor %}\n"
    file = project.folder / "own.jinja"
    file.write_text(template, encoding="utf-8-sig", newline="\r\n")
    preprocess = {"tokenizer": project.folder / "chat-model", "chat_template": file}
    release = write([{"messages": turns("a", "b")}], preprocess=preprocess).run().release
    assert shown_documents(release) == ["2026\n«a».«b».<|endoftext|>"]
