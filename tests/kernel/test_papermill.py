import nbformat

from kedi import interactive


def test_parameters_arrive_as_the_values_that_were_given():
    # Importing papermill loads our entry point.
    from papermill.parameterize import parameterize_notebook

    given = {"rows": 50, "note": 'a `b` <c> [d] # "e"\n\\ é', "ports": ["Oban", None], "cut": {"at": 0.5}, "dry": True}
    notebook = nbformat.v4.new_notebook(metadata={"papermill": {}})
    (cell,) = parameterize_notebook(notebook, given, kernel_name="ferry", language="kedi").cells
    with interactive() as session:
        session.execute(cell.source)
        assert {name: session.execute(f"= `{name}`") for name in given} == given
