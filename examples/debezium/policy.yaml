apiVersion: v1
kind: Route
metadata: {name: analytics-customers}
spec:
  source: shop.public.customers
  destination: analytics.customers
  partitioning: key
  requires: [analytics-customers]
---
apiVersion: v1
kind: MaskingPolicy
metadata: {name: analytics-customers}
spec:
  targets: [{topic: analytics.customers}]
  envelope: debezium
  keep: [plan, country, prefs.theme]
  masks:
    - {path: id, with: token}
    - {path: id, in: key, with: token}
    - {path: "*", in: headers, with: remove}
    - {path: email, with: hash, normalize: [trim, lower]}
    - {path: born, with: truncate, to: year, unit: days}
    - {path: note, with: scrub}
---
apiVersion: v1
kind: PolicyTest
metadata: {name: a-new-column-is-redacted}
spec:
  record:
    topic: shop.public.customers
    value: {op: c, before: null, after: {plan: pro, tax_id: 536-22-1234}}
  expect:
    value: {op: c, before: null, after: {plan: pro, tax_id: "****"}}
