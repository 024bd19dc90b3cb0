"""Rows of a request object."""


def row(request_id, **fields):
    plain = {"ConnectorName": "connector", "QueryName": "echo", "ExecutionDateTime": None, "Status": "Queued"}
    return {"Id": request_id, **plain, "Parameters": "n=1", **fields}
