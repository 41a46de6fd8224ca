# The topics that every case sees. Each personal field is tagged with its own path, so a case can say where it lands.
apiVersion: v1
kind: Topic
metadata: {name: customers}
spec:
  valueSchema:
    type: record
    name: Customer
    fields:
      - {name: id, type: string, gdpr: id}
      - {name: email, type: string, gdpr: email}
      - {name: plan, type: string}
      - {name: address, type: {type: record, name: Address, fields: [{name: city, type: string, gdpr: address.city}]}}
  keyIdentifiers: {id: "key:id"}
  headerIdentifiers: {user: "headers:user"}
---
apiVersion: v1
kind: Topic
metadata: {name: Shop.Orders}
spec: {identifiers: {buyer: buyer}}
---
apiVersion: v1
kind: Topic
metadata: {name: wallets}
spec:
  valueSchema:
    type: record
    name: Wallet
    fields:
      - name: cards
        type: {type: array, items: {type: record, name: Card, fields: [{name: pan, type: string, gdpr: cards.pan}]}}
---
apiVersion: v1
kind: Topic
metadata: {name: enveloped}
spec: {identifiers: {payload.email: payload.email}}
---
apiVersion: v1
kind: Topic
metadata: {name: db.public.users}
spec: {identifiers: {after.email: after.email, before.email: before.email}}
---
apiVersion: v1
kind: Topic
metadata: {name: db.public.stock}
spec: {identifiers: {}}
