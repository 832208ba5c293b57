from tiller_app import export


def markdown(tasks, id):
    """The export of a stored task."""
    return export.markdown(tasks.get(id), (event for _, event in tasks.events(id)))
