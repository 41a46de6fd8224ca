"""One record sent in Kafka's own protocol, for what confluent-kafka refuses to write."""

import socket
import struct


def varint(number):
    number, encoded = (number << 1) ^ (number >> 63), b""
    while number > 127:
        number, encoded = number >> 7, encoded + bytes([number & 127 | 128])
    return encoded + bytes([number])


def sized(content):
    return varint(len(content)) + content


def crc32c(content):
    crc = 0xFFFFFFFF
    for byte in content:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


def produce(address, topic, value, headers, timestamp):
    """Returns the broker's error code."""
    encoded_headers = varint(len(headers)) + b"".join(sized(name) + sized(content) for name, content in headers)
    record = sized(b"\0\0\0" + varint(-1) + sized(value) + encoded_headers)
    checked = struct.pack(">hiqqqhii", 0, 0, timestamp, timestamp, -1, -1, -1, 1) + record
    batch = struct.pack(">qiibI", 0, len(checked) + 9, -1, 2, crc32c(checked)) + checked
    header = struct.pack(">hhih", 0, 3, 1, -1)
    body = struct.pack(">hhiih", -1, -1, 10_000, 1, len(topic)) + topic.encode() + struct.pack(">iii", 1, 0, len(batch))
    host, port = address.split(":")
    with socket.create_connection((host, int(port)), 20) as connection, connection.makefile("rb") as reply:
        connection.sendall(struct.pack(">i", len(header + body + batch)) + header + body + batch)
        response = reply.read(int.from_bytes(reply.read(4)))
    return struct.unpack_from(">h", response, 18 + len(topic))[0]
