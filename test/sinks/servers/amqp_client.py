"""Declares and reads RabbitMQ's queues through pika, as a coprocess."""
import sys

import pika

import coprocess


class Client:
    def __init__(self, url):
        self.parameters = pika.URLParameters(url)

    def declare(self, queue, arguments=None, exchange=None, pattern=None):
        with pika.BlockingConnection(self.parameters) as connection:
            channel = connection.channel()
            channel.queue_declare(queue, durable=True, arguments=arguments)
            if exchange:
                channel.queue_bind(queue, exchange, pattern)

    def take(self, queue):
        """Empties the queue."""
        messages = []
        with pika.BlockingConnection(self.parameters) as connection:
            channel = connection.channel()
            while (got := channel.basic_get(queue, auto_ack=True))[0]:
                method, properties, body = got
                headers = {name.encode().decode('latin-1'): value.encode()
                           for name, value in properties.headers.items()}
                messages.append({**vars(properties), 'headers': headers, 'routing_key': method.routing_key,
                                 'body': body})
        return messages


if __name__ == '__main__':
    coprocess.serve(Client(sys.argv[1]))
