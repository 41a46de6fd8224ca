apiVersion: v1
kind: RegoPolicy
metadata: {name: personal-data}
spec:
  targets: [{topic: customers}]
  bundlePath: customers.rego
  filteringEntrypoint: kafka/filter
  decisionEntrypoint: kafka/decision
---
apiVersion: v1
kind: Route
metadata: {name: customers}
spec: {source: raw.customers, destination: customers, requires: [personal-data]}
---
apiVersion: v1
kind: PolicyTest
metadata: {name: an-embargoed-country-is-dropped}
spec:
  record: {topic: customers, value: {country: KP}}
  expect: {outcome: drop}
---
apiVersion: v1
kind: PolicyTest
metadata: {name: without-consent-the-email-is-masked}
spec:
  record: {topic: customers, value: {email: ada@example.org, card: "4111111111111111"}}
  expect: {value: {email: a****@example.org, card: "************1111"}}
