TEAM = "%%kedi\n> profile: scout:\n  > system: Scout.\n> profile: lead:\n  > subagent: scout\n> use: lead"
GROUP = """%%kedi
> task [job]: scout:
  >> Look.
> send: job:
  >> Mind the <hazard>.
> task_group:
  > await [found]: job
  > process:
    [own] = <`found.run_id`> <suffix>
    [best] := <own>
"""


def test_a_group_follows_what_its_messages_and_bodies_read_but_not_their_own_names(notebook, provider):
    names = {name: f"{name} = 'a'" for name in ("hazard", "suffix", "found", "own", "best")}
    notebook.run_all(team=TEAM, **names, group=GROUP, report="best.upper()")
    notebook.run("found", "found = 'b'")
    notebook.run("own", "own = 'b'")
    assert notebook.stale() == []
    for name in ("hazard", "suffix"):
        notebook.run(name, f"{name} = 'b'")
        assert notebook.stale() == ["best", "group", "report"]
        notebook.run_stale()
