import asyncio

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from schedd.kube.api.client import RefusedError
from schedd.kube.sizing.usage import from_prometheus


def read(answer, token=None):
    async def handle(request):
        return answer(request)

    async def ask():
        app = web.Application()
        app.router.add_get("/prefix/api/v1/query", handle)
        async with TestServer(app, host="127.0.0.1") as server, aiohttp.ClientSession() as session:
            return await from_prometheus(session, str(server.make_url("/prefix/")), token, 60, "a")

    return asyncio.run(ask())


def test_the_token_is_sent(tmp_path):
    def answer(request):
        labels = {"pod": request.headers["Authorization"], "container": "main"}
        return web.json_response({"data": {"result": [{"metric": labels, "value": [1.5, "2e9"]}]}})

    (tmp_path / "token").write_text("secret\n")
    assert read(answer, tmp_path / "token") == {("Bearer secret", "main"): 2e9}


def test_a_redirect_is_not_followed_and_a_login_page_is_no_answer():
    with pytest.raises(RefusedError, match="302"):
        read(lambda _: web.Response(status=302, headers={"Location": "/login"}))
    with pytest.raises(ValueError, match="JSON"):
        read(lambda _: web.Response(text="<html>"))
