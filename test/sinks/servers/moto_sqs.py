"""moto's SQS as a coprocess, with a listener that can go away while the queues stay."""
import logging
import os
import sys
import threading

import boto3
from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server

import coprocess


def listen(application, port):
    server = make_server('127.0.0.1', port, application)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    return server


class Service:
    def __init__(self, port):
        self.port = port
        self.application = create_backend_app('sqs')
        self.start()

        # The test's own way in stays open.
        self.client = boto3.client('sqs', endpoint_url=f'http://127.0.0.1:{listen(self.application, 0).port}',
                                   region_name='eu-west-1', aws_access_key_id='test', aws_secret_access_key='test')

    def start(self):
        self.server = listen(self.application, self.port)

    def stop(self):
        self.server.shutdown()
        self.server.server_close()

    def create_queue(self, name, attributes):
        self.client.create_queue(QueueName=name, Attributes=attributes)

    def take(self, name):
        """Empties the queue."""
        url = self.client.get_queue_url(QueueName=name)['QueueUrl']
        taken = []
        while messages := self.client.receive_message(QueueUrl=url, MaxNumberOfMessages=10,
                                                      AttributeNames=['All']).get('Messages'):
            self.client.delete_message_batch(QueueUrl=url, Entries=[
                {'Id': str(number), 'ReceiptHandle': message['ReceiptHandle']}
                for number, message in enumerate(messages)])
            taken += [{**message['Attributes'], 'Body': message['Body'].encode()} for message in messages]
        return taken


if __name__ == '__main__':
    # Nothing of the user's own account applies, and nothing is looked up.
    for variable in [name for name in os.environ if name.startswith('AWS_')]:
        del os.environ[variable]
    os.environ.update(AWS_EC2_METADATA_DISABLED='true', AWS_CONFIG_FILE=os.devnull,
                      AWS_SHARED_CREDENTIALS_FILE=os.devnull)
    logging.getLogger('werkzeug').setLevel(logging.ERROR)
    coprocess.serve(Service(int(sys.argv[1])))
