"""`gyre shell` as a person meets it, in a terminal."""

import contextlib
import re
import signal
import stat

import pytest
from nodes import BINARY, Nodes, gyre
from terminal import CTRL_C, CTRL_D, CTRL_E, CTRL_R, DOWN, UP, Terminal

SCHEMA = """
    CREATE KEYSPACE zoo; USE zoo;
    CREATE TABLE pets (id int PRIMARY KEY, name text, notes text);
    INSERT INTO pets (id, name, notes) VALUES (1, 'タマ', 'sleeps all day long in the sun, and hunts at night');
    INSERT INTO pets (id, name) VALUES (2, 'Rex');
    CREATE TABLE steps (walk int, step int, PRIMARY KEY (walk, step));
    """ + "".join(f"INSERT INTO steps (walk, step) VALUES (1, {step});" for step in range(100, 160))
# It would retitle the window, clear the screen, and turn the text around.
HOSTILE = "\x1b]0;owned\x07\x9b2J\u202e"


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with Nodes(tmp_path_factory.mktemp("shell")) as nodes:
        [node] = nodes.add(1)
        gyre("shell", f"--host={node.cql}", "-e", SCHEMA)
        yield node


@pytest.fixture
def shell(tmp_path):
    with contextlib.ExitStack() as terminals:

        def shell(node, *options, **settings):
            command = [BINARY, "shell", f"--host={node.cql}", "-k", "zoo", *options]
            terminal = terminals.enter_context(Terminal(command, tmp_path, **settings))
            terminal.wait_for_prompt()
            return terminal

        yield shell


def test_a_statement_of_several_lines_is_edited_and_recalled_whole(node, shell):
    terminal = shell(node)
    terminal.press("SELECT id\rFROM pets\r")
    terminal.wait_for_line("-- a semicolon ends the statement")
    shown = terminal.enter(f"WHERE id = 2;{UP}{UP}{CTRL_E}, name{DOWN}{DOWN}{CTRL_E}\r")
    assert shown[1:4] == ["id | name", "---+-----", " 2 | Rex"]
    assert re.fullmatch(r"\(1 row, [\d.]+ m?s\)", shown[4])
    assert terminal.enter(f"{UP}\r")[:4] == ["gyre:zoo> SELECT id, name", "FROM pets", "WHERE id = 2;", "id | name"]

    # Ctrl-C drops what is being typed, and a paste runs only at Enter.
    terminal.enter(f"DROP TABLE pets\r{CTRL_C}")
    pasted = terminal.enter("\x1b[200~CONSISTENCY\nSELECT count(*)\nFROM pets;\x1b[201~\r")
    assert [line.strip() for line in pasted[3:7]] == ["LOCAL_QUORUM", "count", "-----", "2"]
    terminal.press(CTRL_D)
    assert terminal.exit_status() == 0


def test_the_history_lasts_is_searched_and_keeps_no_password(node, shell, tmp_path):
    first = shell(node)
    first.run("SELECT name FROM pets WHERE id = 2;")
    first.run("CREATE ROLE ada\nWITH PASSWORD = 'hunter2';")
    first.run("LOGIN ada 'hunter2'")
    first.run("SHOW HOST")
    history = tmp_path / ".local/state/gyre/history"
    assert "SHOW HOST" in history.read_text() and "hunter2" not in history.read_text()
    assert stat.S_IMODE(history.stat().st_mode) == 0o600
    assert first.enter(f"{UP}{UP}\r")[0] == "gyre:zoo> SELECT name FROM pets WHERE id = 2;"

    second = shell(node)
    second.run("SHOW VERSION")
    assert "Rex" in second.enter(f"{CTRL_R}FROM pe\r")

    before = history.read_text()
    shell(node, env={"GYRE_HISTORY": ""}).run("SHOW HOST")
    assert history.read_text() == before


def test_tab_completes_keywords_tables_columns_and_files(node, shell, tmp_path):
    terminal = shell(node)
    terminal.press("sel\t*\rfr\tzo\tpe\t\rwh\tn\t")
    terminal.wait_for("gyre:zoo> select *\nfrom zoo.pets\nwhere n\nname   notes")
    terminal.press("a\t")
    terminal.wait_for_line("where name")
    terminal.enter(CTRL_C)

    terminal.run("CREATE TABLE newcomers (id int PRIMARY KEY);")
    (tmp_path / "arrivals.csv").write_text("7\n")
    copied = terminal.enter("COPY new\t FR\t'arr\t' WITH MAXROW\t= 1;\r")
    assert copied[0] == "gyre:zoo> COPY newcomers FROM 'arrivals.csv' WITH MAXROWS = 1;"
    assert copied[1].startswith("Loaded 1 row")


def test_statements_are_coloured_unless_that_is_unwanted(node, shell):
    def colours(terminal):
        terminal.press("SELECT a, 'b', 3")
        terminal.wait_for_line("gyre:zoo> SELECT a, 'b', 3")
        row = terminal.screen.buffer[terminal.screen.cursor.y]
        return [row[column].fg for column in (10, 17, 21, 25)]

    assert colours(shell(node)) == ["cyan", "default", "green", "magenta"]
    assert set(colours(shell(node, "--no-color")) + colours(shell(node, env={"NO_COLOR": "1"}))) == {"default"}


def test_an_error_has_a_caret_under_its_place(node, shell):
    terminal = shell(node)
    syntax = terminal.run("SELECT * FROM pets\nWHERE name = '東京' LIMTI 1;")
    assert syntax[0].startswith("error: line 2")
    assert syntax[1:] == ["  WHERE name = '東京' LIMTI 1", "                      ^^^^^"]
    assert terminal.run("SELECT nmae FROM pets;") == [
        "error: table zoo.pets has no column nmae; did you mean name?",
        "  SELECT nmae FROM pets",
        "         ^^^^",
    ]


def test_tables_fit_wide_characters_and_narrow_terminals(node, shell):
    query = "SELECT * FROM pets;"
    assert shell(node, size=(50, 40)).run(query)[:5] == [
        "id | name | notes",
        "---+------+-----------------------------",
        " 1 | タマ | sleeps all day long in the",
        "   |      | sun, and hunts at night",
        " 2 | Rex  | null",
    ]
    assert shell(node, size=(50, 24)).enter(f"{query}\r")[2:9] == [
        "-[ row 1 ]--------------",
        "id    | 1",
        "name  | タマ",
        "notes | sleeps all day",
        "      | long in the",
        "      | sun, and hunts",
        "      | at night",
    ]


def test_a_long_result_pauses_at_each_screenful(node, shell):
    terminal = shell(node, size=(12, 80))
    terminal.press("SELECT step FROM steps;\r")
    for key, last in [("", 108), (" ", 119), ("\r", 120)]:
        terminal.press(key)
        terminal.wait_until(lambda last=last: re.search(f"{last}\n-- More", terminal.text()), f"a pause at {last}")
    terminal.enter("q")
    assert terminal.lines()[-2] == " 120"

    terminal.run("PAGING 3")
    terminal.press("SELECT step FROM steps;\r")
    terminal.wait_for("102\n-- More")
    terminal.enter("a")
    assert "159\n(60 rows" in terminal.text()


def test_stored_text_cannot_command_the_terminal(node, shell, tmp_path):
    column = f'"odd{HOSTILE}"'
    setup = f"""CREATE TABLE zoo.odd (id int PRIMARY KEY, {column} text, oddly list<text>) WITH comment = '{HOSTILE}';
                INSERT INTO zoo.odd (id, {column}, oddly) VALUES (1, '{HOSTILE}', ['{HOSTILE}']);"""
    gyre("shell", f"--host={node.cql}", "-e", setup)
    (tmp_path / f"odd{HOSTILE}.csv").write_text(f"{HOSTILE},x,[]\n")
    (tmp_path / "odd.csv").write_text("2,x,[]\n")
    (tmp_path / "odd.cql").write_text(f"SELECT {column} FROM pets;")
    terminal = shell(node, size=(300, 200))
    for statement in [
        "SELECT * FROM odd;",
        "EXPAND ON; SELECT * FROM odd;",
        "FORMAT CSV; SELECT * FROM odd;",
        "FORMAT JSON; SELECT * FROM odd;",
        "FORMAT TABLE; DESCRIBE odd;",
        "COPY odd TO STDOUT WITH HEADER = true;",
        "COPY odd FROM 'odd*.csv';",
        "SOURCE 'odd.cql'",
    ]:
        assert "\\u001b]0;owned" in "\n".join(terminal.run(statement)), statement
    (tmp_path / f"out{HOSTILE}.1").touch()
    (tmp_path / "odd.cql").write_text(f"COPY pets TO 'out{HOSTILE}';")
    assert "warning: out\\u001b]0;owned" in "\n".join(terminal.run("SOURCE 'odd.cql'"))
    (tmp_path / "odd.cql").write_text(f"TRACING ON; SELECT id FROM odd WHERE {column} = 'x' ALLOW FILTERING;")
    assert "Tracing session" in "\n".join(terminal.run("SOURCE 'odd.cql'"))

    terminal.press("SELECT * FROM odd WHERE od\t")
    terminal.wait_for_line("gyre:zoo> SELECT * FROM odd WHERE oddly")
    terminal.enter(CTRL_C)
    terminal.press("SOURCE 'odd\t")
    terminal.wait_for("odd.cql  odd.csv")
    assert not re.search("\x1b]|[\x9b\u202e]", terminal.received.decode())


def test_ctrl_c_cancels_a_statement_and_the_rest_of_its_line(node, shell):
    terminal = shell(node)
    node.process.send_signal(signal.SIGSTOP)
    try:
        received = len(terminal.received)
        terminal.press("SELECT * FROM pets; TRUNCATE pets;\r")
        # The editor gives the keyboard back to the terminal as it hands the line over.
        terminal.wait_until(lambda: re.search(rb"\[\?2004l.*\n", terminal.received[received:]), "the line to run")
        assert "error: cancelled" in "\n".join(terminal.enter(CTRL_C))
    finally:
        node.process.send_signal(signal.SIGCONT)
    assert "Rex" in terminal.run("SELECT name FROM pets;")


def test_copy_shows_its_progress_stops_at_ctrl_c_and_takes_typed_rows(node, shell, tmp_path):
    (tmp_path / "slow.csv").write_text("".join(f"{n},{n}\n" for n in range(100_000)))
    terminal = shell(node)
    terminal.run("CREATE TABLE slow (k int PRIMARY KEY, v int);")
    terminal.press("COPY slow FROM 'slow.csv' WITH INGESTRATE = 200 AND MAXBATCHSIZE = 10;\r")
    terminal.wait_until(lambda: re.search(r"% [1-9]\d* rows, \d+/s", terminal.lines()[-1]), "a progress bar")
    terminal.enter(CTRL_C)
    line = int(re.search(r"writing stopped at line (\d+): cancelled", terminal.text())[1])
    keys = ", ".join(map(str, range(line - 1)))
    assert gyre(
        "shell", node.cql, "--format=csv", "-e", f"SELECT count(*) FROM zoo.slow WHERE k IN ({keys})"
    ).split() == [
        "count",
        str(line - 1),
    ]

    terminal.run("COPY slow FROM STDIN WITH DELIMITER = '\\t';")
    terminal.enter("-1\t7\r")
    assert terminal.enter("\\.\r")[1].startswith("Loaded 1 row")
    pasted = terminal.enter(
        "\x1b[200~COPY slow FROM STDIN;\n-2,8\n\\.\nSELECT v FROM slow WHERE k IN (-1, -2);\x1b[201~\r"
    )
    assert {"7", "8"} < set(pasted)


def test_the_shell_reconnects_to_its_node_or_to_another(own_nodes, shell):
    first = own_nodes.add(3)[0]
    gyre("shell", f"--host={first.cql}", "-e", SCHEMA)
    terminal = shell(first)

    def read_eventually():
        # A statement may still meet the connection as it breaks.
        terminal.wait_until(lambda: "Rex" in terminal.run("SELECT name FROM pets WHERE id = 2;"), "an answer")

    first.restart()
    read_eventually()
    assert first.cql in terminal.run("SHOW HOST")[-1]
    first.kill()
    read_eventually()
    assert "The connection was lost. Reconnected to" in terminal.text()
    assert first.cql not in terminal.run("SHOW HOST")[-1]

    for node in own_nodes:
        node.kill()
    terminal.wait_until(lambda: "cannot reach a node" in terminal.run("SHOW HOST")[0], "the shell to give up")
    assert terminal.run("CONSISTENCY") == ["LOCAL_QUORUM"]
