"""Seeded sample orders. One in twenty breaks one rule."""

import random
import uuid
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

Order = dict[str, Any]

_PLACES = [("Köln", "DE"), ("London", "GB"), ("Lyon", "FR"), ("Kraków", "PL"), ("Austin", "US")]
_FAULTS: list[Callable[[Order], None]] = [
    lambda order: order.update(customerId=order["customerId"][:5]),
    lambda order: order["customer"].update(email=order["customer"]["email"].replace("@", " at ")),
    lambda order: order.update(total=-order["total"]),
    lambda order: order["items"][0].update(quantity=0),
    lambda order: order.update(status="lost"),
]


def orders(seed: int) -> Iterator[Order]:
    rng = random.Random(seed)
    while True:
        items: list[dict[str, Any]] = [
            {
                "sku": f"SKU-{rng.randrange(10**6):06}",
                "quantity": rng.randint(1, 5),
                "price": rng.randrange(100, 30_000) / 100,
            }
            for _ in range(rng.randint(1, 4))
        ]
        city, country = rng.choice(_PLACES)
        created = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=rng.randrange(500_000))
        order: Order = {
            "orderId": str(uuid.UUID(int=rng.getrandbits(128), version=4)),
            "customerId": f"{rng.randrange(10**8):08}",
            "createdAt": f"{created:%Y-%m-%dT%H:%M:%SZ}",
            "status": rng.choice(["placed", "paid", "shipped"]),
            "customer": {
                "name": "Test Person",
                "email": f"user{rng.randrange(10**7)}@example.org",
                "phone": f"+44 7700 900{rng.randrange(1000):03}",
            },
            "shipping": {"street": f"{rng.randint(1, 200)} High Street", "city": city, "country": country},
            "payment": {"method": "card", "card": f"4{rng.randrange(10**15):015}"},
            "items": items,
            "total": round(sum(item["quantity"] * item["price"] for item in items), 2),
            "currency": rng.choice(["EUR", "GBP", "USD"]),
        }
        if rng.randrange(20) == 0:
            rng.choice(_FAULTS)(order)
        yield order
