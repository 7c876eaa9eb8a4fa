"""A completions server on the loopback address, which answers as vLLM does."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import torch


class Server(HTTPServer):
    """`mishap` is asked about each request, and may return a status and a body, or "cut"."""

    def __init__(self, model, tokenizer):
        super().__init__(("127.0.0.1", 0), Handler)
        self.model = model
        self.tokenizer = tokenizer
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.mishap = lambda request: None
        self.echoes = True
        self.longest = 10**6
        self.authorisations = set()
        self.answered = []

    @property
    def paid(self):
        """These are the prompts that were answered, without the probes."""
        return [prompt for prompt in self.answered if "lighthouse" not in prompt]

    def reply(self, request):
        prompt = request["prompt"]
        encoding = self.tokenizer(prompt, return_offsets_mapping=True)
        tokens = list(encoding["input_ids"])
        if len(tokens) > self.longest:
            return 400, {"message": f"This model's maximum context length is {self.longest} tokens."}
        length = len(tokens)
        with torch.no_grad():
            while len(tokens) < length + request["max_tokens"]:
                returned = self.model(torch.tensor([tokens]))
                logarithms = getattr(returned, "logits", returned)[0].log_softmax(1)
                tokens.append(int(logarithms[-1].argmax()))
                if tokens[-1] == self.tokenizer.eos_token_id:
                    break
        written = self.tokenizer.decode(tokens[length:], skip_special_tokens=True)
        choice = {"text": written, "finish_reason": "stop" if tokens[-1] == self.tokenizer.eos_token_id else "length"}
        if request.get("echo") and self.echoes:
            choice["text"] = prompt + written
            choice["logprobs"] = {
                "tokens": [prompt[start:end] for start, end in encoding["offset_mapping"]] + [written],
                "text_offset": [start for start, _ in encoding["offset_mapping"]] + [len(prompt)],
                "token_logprobs": [None, *logarithms[range(length), tokens[1:]].tolist()],
            }
        return 200, {"choices": [choice], "usage": {"completion_tokens": len(tokens) - length}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.authorisations.add(self.headers["Authorization"])
        mishap = server.mishap(request)
        status, reply = server.reply(request) if mishap in (None, "cut") else mishap
        body = json.dumps(reply).encode()
        if status == 200 and not mishap:
            server.answered.append(request["prompt"])
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if mishap == "cut" else body)

    def log_message(self, *_):
        pass


@contextmanager
def serving(model, tokenizer):
    with Server(model, tokenizer) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
