"""A model server on loopback that records each request, for the Anthropic, OpenAI and Gemini APIs."""

import json
import sys
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

REPLY = "Understood."
# Gemini CLI discards a summary without this element. The other clients accept any text.
SUMMARY = "<state_snapshot>Earlier work.</state_snapshot>"


class MockModel(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.on_turn_request = lambda: None  # Called while the client waits for a reply to a request with tools.

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # A check may kill the client.
            super().handle_error(request, client_address)


@contextmanager
def run_mock_model():
    with MockModel() as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        try:
            yield model
        finally:
            model.shutdown()


class _RequestHandler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self._send_body("application/json", json.dumps({"data": [], "models": []}))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = self.path.partition("?")[0]
        if path.endswith(("/count_tokens", ":countTokens")):
            token_count = len(json.dumps(body)) // 4
            self._send_body("application/json", json.dumps({"input_tokens": token_count, "totalTokens": token_count}))
            return
        self.server.requests.append(body)
        if body.get("tools"):
            self.server.on_turn_request()
        if path.endswith(":generateContent"):
            self._send_body("application/json", json.dumps(_build_gemini_chunk(SUMMARY)))
            return
        build_events = next(builder for suffix, builder in _BUILDERS.items() if path.endswith(suffix))
        events = list(build_events())
        if path.endswith("/chat/completions") and not body.get("stream"):
            (choice,) = events[0]["choices"]
            completion = events[0] | {"object": "chat.completion", "choices": [choice | {"message": choice["delta"]}]}
            self._send_body("application/json", json.dumps(completion))
            return
        self._send_body("text/event-stream", "".join(map(_format_event, events)))

    def _send_body(self, content_type, text):
        data = text.encode()
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


def _format_event(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name_line = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name_line}data: {json.dumps(event)}\n\n"


def _generate_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex}"


def _build_anthropic_events():
    usage = {"input_tokens": 100, "output_tokens": 5}
    message = {"id": _generate_id("msg"), "type": "message", "role": "assistant", "model": "mock", "content": []}
    yield {"type": "message_start", "message": message | {"usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
    yield {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": REPLY}}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}
    yield {"type": "message_stop"}


def _build_responses_events():
    response = {"id": _generate_id("resp")}
    item = {"type": "message", "id": _generate_id("msg"), "role": "assistant"}
    usage = {"input_tokens": 100, "output_tokens": 5, "total_tokens": 105}
    yield {"type": "response.created", "response": response}
    yield {"type": "response.output_item.done", "item": item | {"content": [{"type": "output_text", "text": REPLY}]}}
    yield {"type": "response.completed", "response": response | {"usage": usage}}


def _build_chat_events():
    yield {
        "id": _generate_id("chatcmpl"),
        "object": "chat.completion.chunk",
        "created": 0,
        "model": "mock",
        "choices": [{"index": 0, "delta": {"role": "assistant", "content": REPLY}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 105},
    }
    yield "[DONE]"


def _build_gemini_chunk(text):
    return {
        "candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 5, "totalTokenCount": 105},
    }


_BUILDERS = {
    "/messages": _build_anthropic_events,
    "/responses": _build_responses_events,
    "/chat/completions": _build_chat_events,
    ":streamGenerateContent": lambda: [_build_gemini_chunk(REPLY)],
}
