apiVersion: v1
kind: MaskingPolicy
metadata: {name: pii}
spec:
  targets: [{topic: t}]
  masks:
    - {path: email, with: redact}
    - {path: ssn, with: redact, required: true}
    - {path: id, in: key, with: redact}
    - {path: token, in: headers, with: remove}
---
apiVersion: v1
kind: MaskingPolicy
metadata: {name: text}
spec:
  targets: [{topic: notes}]
  masks:
    - {path: $, with: redact}
---
apiVersion: v1
kind: PolicyTest
metadata: {name: an-undecodable-value-blocks-and-is-left-out}
spec:
  record: {topic: t, key: k, rawValue: 'email: ada@example.org'}
  expect: {outcome: block, violations: {}, key: k, value: null}
---
apiVersion: v1
kind: PolicyTest
metadata: {name: an-absent-path-and-a-null-change-nothing}
spec:
  record: {topic: t, rawValue: '{"ssn": null}'}
  expect: {outcome: forward, rawValue: '{"ssn": null}'}
---
apiVersion: v1
kind: PolicyTest
metadata: {name: a-required-path-that-is-absent-blocks}
spec:
  record: {topic: t, value: {SSN: '078-05-1120'}}
  expect: {outcome: block, value: null, reasons: ['the path is required, and absent']}
---
apiVersion: v1
kind: PolicyTest
metadata: {name: a-tombstone-has-its-key-and-headers-masked}
spec:
  record: {topic: t, key: {id: ada}, value: null, headers: {token: x, via: web}}
  expect: {outcome: forward, key: {id: '****'}, value: null, headers: {via: web}}
---
apiVersion: v1
kind: PolicyTest
metadata: {name: both-of-a-repeated-key-are-masked}
spec:
  record: {topic: t, rawValue: '{"ssn":"1","\u0073sn":"2"}'}
  expect: {rawValue: '{"ssn":"****","\u0073sn":"****"}'}
---
apiVersion: v1
kind: PolicyTest
metadata: {name: an-empty-string-can-be-masked}
spec:
  record: {topic: notes, format: string, rawValue: ''}
  expect: {outcome: forward, rawValue: '****'}
