"""Calls a node's HTTP API as a script would."""

import json
from typing import Any

import requests
from nodes import PATIENCE, Node


class Web:
    def __init__(self, node: Node) -> None:
        self.url = f"http://{node.http}"
        self.session = requests.Session()
        # A proxy that the environment names has no business with loopback.
        self.session.trust_env = False

    def __call__(self, method: str, path: str, **options: Any) -> requests.Response:
        return self.session.request(method, self.url + path, timeout=PATIENCE, **options)

    def ok(self, method: str, path: str, **options: Any) -> Any:
        response = self(method, path, **options)
        assert response.status_code == 200, response.text
        return response.json()

    def fails(self, status: int, method: str, path: str, **options: Any) -> Any:
        response = self(method, path, **options)
        assert response.status_code == status, response.text
        return response.json()["error"]

    def rows(self, path: str, **params: Any) -> Any:
        return self.ok("GET", path, params=params)["rows"]

    def cql(self, query: str, *params: object) -> Any:
        return self.ok("POST", "/v1/query", json={"query": query, "params": params})["rows"]


def lines(rows: list[dict[str, Any]]) -> bytes:
    return "".join(f"{json.dumps(row)}\n" for row in rows).encode()
