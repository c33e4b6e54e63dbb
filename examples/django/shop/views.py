"""The shop's one endpoint."""

import json

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import path
from django.views.decorators.http import require_POST

from shop.models import Order
from shop.outbox import idempotent, publish


def customer_of(request: HttpRequest) -> str:
    """A real shop would take this from its authentication, as request.user.pk."""
    return request.headers.get("X-Customer", "guest")


@require_POST
@idempotent("orders", caller=customer_of)
def place_order(request: HttpRequest) -> HttpResponse:
    try:
        item = json.loads(request.body)["item"]
    except (ValueError, KeyError, TypeError):
        item = None
    if not isinstance(item, str):
        return JsonResponse({"error": 'Send {"item": "..."}.'}, status=400)

    order = Order.objects.create(customer=customer_of(request), item=item)
    publish("order.placed", {"order": order.pk, "item": item}, key=str(order.pk))
    return JsonResponse({"order": order.pk, "item": item}, status=201)


urlpatterns = [path("orders", place_order)]
