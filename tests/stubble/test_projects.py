from stubble import Conversation
from stubble.ledger.ledger import Ledger
from stubble.projects import project_root
from stubble.stores import store_of


def test_a_project_is_the_nearest_repository_or_else_the_folder_itself(tmp_path):
    for folder in ("shop/.git", "shop/src/till", "notes"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "shop/src")
    assert project_root(tmp_path / "link/till") == str(tmp_path / "shop")
    assert project_root(tmp_path / "notes") == str(tmp_path / "notes")


def test_a_conversation_keeps_the_project_in_which_it_began(tmp_path, config, monkeypatch):
    for name in ("shop", "notes"):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        request = {"model": "claude-opus-5-5", "max_tokens": 9, "messages": [{"role": "user", "content": name}]}
        Conversation("one", config).prepare(request)
    ledger = Ledger(store_of(config, "one"))
    ledger.sync()
    assert ledger.state.project == str(tmp_path / "shop")
