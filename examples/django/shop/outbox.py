"""outbox from Django.  Nothing here knows about the shop, so it can be copied into another project."""

import base64
import functools
import hashlib
import json
from typing import Any, Callable

from django.db import DatabaseError, connection, transaction
from django.http import HttpRequest, HttpResponse, JsonResponse

View = Callable[..., HttpResponse]

CLAIM_ERRORS = {
    "OB001": (422, "This Idempotency-Key was used for another request."),
    "OB002": (409, "The first request with this Idempotency-Key is still running."),
    "54000": (400, "The Idempotency-Key is too long."),
}


def query(sql: str, *arguments: Any) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(sql, arguments)
        return cursor.fetchall()


def publish(topic: str, payload: Any, key: str | None = None) -> None:
    """Stores an event in the current transaction."""
    query("SELECT outbox.publish(%s, %s::jsonb, key => %s)", topic, json.dumps(payload), key)


def sqlstate(error: BaseException) -> str:
    """psycopg 3 and psycopg2 name it differently."""
    return getattr(error.__cause__, "sqlstate", "") or getattr(error.__cause__, "pgcode", "")


def freeze(response: HttpResponse) -> str:
    """jsonb would reorder the members of a JSON body, so the body is kept as bytes."""
    return json.dumps({"status": response.status_code, "headers": list(response.items()),
                       "body": base64.b64encode(response.content).decode()})


def thaw(frozen: str) -> HttpResponse:
    stored = json.loads(frozen)
    return HttpResponse(base64.b64decode(stored["body"]), status=stored["status"], headers=dict(stored["headers"]))


def idempotent(scope: str, caller: Callable[[HttpRequest], str]) -> Callable[[View], View]:
    """Runs the view once for each Idempotency-Key, and answers a repeat as it answered the first request.

    caller(request) names who is asking, so that nobody can get another's response by using their key.
    An exception or a 5xx response undoes the view's writes and leaves the key free for a retry.
    """
    def decorate(view: View) -> View:
        @functools.wraps(view)
        def run_once(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
            if not request.headers.get("Idempotency-Key"):
                return JsonResponse({"error": "The Idempotency-Key header is missing."}, status=400)
            key = json.dumps([caller(request), request.headers["Idempotency-Key"]])
            params = json.dumps([request.method, request.get_full_path(), hashlib.sha256(request.body).hexdigest()])

            with transaction.atomic():
                try:
                    [(is_new, frozen)] = query(
                        "SELECT is_new, result::text FROM outbox.claim(%s, %s, %s::jsonb, wait => false)",
                        scope, key, params)
                except DatabaseError as error:
                    if sqlstate(error) not in CLAIM_ERRORS:
                        raise
                    transaction.set_rollback(True)
                    status, message = CLAIM_ERRORS[sqlstate(error)]
                    return JsonResponse({"error": message}, status=status)
                if not is_new and frozen is None:  # outbox.erase_result() has dropped it
                    return JsonResponse({"error": "This request was handled, and its response was erased."}, status=410)
                if not is_new:
                    return thaw(frozen)

                response = view(request, *args, **kwargs)
                if response.status_code >= 500:
                    transaction.set_rollback(True)
                else:
                    query("SELECT outbox.complete(%s, %s, %s::jsonb)", scope, key, freeze(response))
                return response
        return run_once
    return decorate
