# The topics that every case starts from.
apiVersion: v1
kind: Topic
metadata: {name: customers}
spec:
  keyIdentifiers: {$: customerId}
  valueSchema:
    type: record
    name: Customer
    fields:
      - {name: customerId, type: string, gdpr: customerId}
      - {name: email, type: string, "confluent:tags": [email]}
      - {name: country, type: string}
      - name: address
        type:
          type: record
          name: Address
          fields: [{name: street, type: string, "confluent:tags": [street]}, {name: city, type: string}]
---
apiVersion: v1
kind: Topic
metadata: {name: orders}
spec:
  # Nobody annotated `buyer`: only a join shows what it is.
  valueSchema:
    type: record
    name: Order
    fields: [{name: orderId, type: long}, {name: buyer, type: string}, {name: amount, type: double}, {name: ts, type: long}]
---
apiVersion: v1
kind: Topic
metadata: {name: baskets}
spec:
  valueSchema:
    type: record
    name: Basket
    fields:
      - {name: basketId, type: long}
      - name: items
        type:
          type: array
          items:
            type: record
            name: Item
            fields: [{name: sku, type: string}, {name: giftFor, type: string, gdpr: customerId}]
      - name: contacts
        type:
          type: map
          values:
            type: record
            name: Contact
            fields: [{name: phone, type: string, "confluent:tags": [phone]}, {name: verified, type: boolean}]
---
apiVersion: v1
kind: Topic
metadata: {name: device-events}
spec: {identifiers: {userId: customerId}, personal: {geo.ip: ip}}
---
apiVersion: v1
kind: Topic
metadata: {name: clicks}
spec: {identifiers: {visitor: customerId}, headerIdentifiers: {user: customerId}}
---
apiVersion: v1
kind: Topic
metadata: {name: shop.users}
spec: {identifiers: {before.id: customerId, after.id: customerId}, keyIdentifiers: {id: customerId}}
---
apiVersion: v1
kind: Topic
metadata: {name: profiles}
spec:
  valueSchema: {type: object, additionalProperties: false, properties: {who: {type: string, gdpr: customerId}, age: {type: integer}}}
---
apiVersion: v1
kind: Topic
metadata: {name: tickets}
spec:
  valueSchema:
    type: object
    additionalProperties: {type: string}
    properties:
      author: {type: object, additionalProperties: true, properties: {personId: {type: string, gdpr: customerId}}}
      subject: {type: string}
