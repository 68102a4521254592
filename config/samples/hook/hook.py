"""A sync hook: each Greeting gets a ConfigMap in every member, in that member's language."""
import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WORDS = {"de": "Moin", "sv": "Hej", "en": "Hello"}


def sync(request):
    parent, cluster = request["parent"], request["cluster"]
    word = WORDS.get(cluster["labels"].get("language"), WORDS["en"])
    return {
        "status": {"delivered": len(request["children"]["ConfigMap.v1"])},
        "children": [{
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": parent["metadata"]["name"]},
            "data": {"text": f"{word}, {parent['spec']['who']}!"},
        }],
    }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = json.dumps(sync(request)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)


server = ThreadingHTTPServer((os.environ.get("HOST", "127.0.0.1"), int(os.environ.get("PORT", "8000"))), Handler)
print("http://%s:%d/sync" % server.server_address, flush=True)
server.serve_forever()
