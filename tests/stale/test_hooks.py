SIGN = "`lambda e: kedi.UserPromptSubmitDecision.edit(e.content + ' {}')`"


def signing(*names):
    return "%%kedi\n" + "".join(f"> hooks:\n  user_prompt_submit: {SIGN.format(name)}\n" for name in names)


def test_an_edited_cell_replaces_its_own_hooks_and_no_others(notebook, provider):
    notebook.run_all(first=signing("Ann"), second=signing("Bo", "Cy"))
    notebook.run("second", signing("Di", "Ed"))
    notebook.run("ask", "%%kedi\n[r] << hello")
    assert provider.requests[-1].prompt == "hello Ann Di Ed"
