"""librdkafka's mock cluster, which listens on loopback, as a coprocess."""
import ctypes
import os
import socket
import stat
import sys

import coprocess
import kafka_front

PRODUCE_REQUEST = 0

library = ctypes.CDLL('librdkafka.so.1')
for function in ('conf_new', 'new', 'mock_cluster_new'):
    getattr(library, f'rd_kafka_{function}').restype = ctypes.c_void_p
library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p


def answer_without_delay():
    """As Kafka does.  The mock leaves Nagle's algorithm on, and its connections inherit this from its listeners."""
    for number in map(int, os.listdir('/proc/self/fd')):
        if number > 2 and os.path.exists(f'/proc/self/fd/{number}') and stat.S_ISSOCK(os.fstat(number).st_mode):
            with socket.socket(fileno=os.dup(number)) as listener:
                if listener.family == socket.AF_INET:
                    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


class Cluster:
    def __init__(self, brokers):
        self.brokers = range(1, brokers + 1)
        self.may_create = []
        conf = ctypes.c_void_p(library.rd_kafka_conf_new())
        library.rd_kafka_conf_set(conf, b'log_level', b'0', None, 0)
        owner = ctypes.c_void_p(library.rd_kafka_new(0, conf, None, 0))
        self.handle = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(owner, brokers))
        answer_without_delay()

    def addresses(self):
        return library.rd_kafka_mock_cluster_bootstraps(self.handle).decode()

    def library_version(self):
        return library.rd_kafka_version()

    def create_topic(self, name, partitions):
        library.rd_kafka_mock_topic_create(self.handle, name.encode(), partitions, len(self.brokers))

    def set_topic_error(self, name, code):
        library.rd_kafka_mock_topic_set_error(self.handle, name.encode(), code)

    def fail_next_requests(self, *codes):
        library.rd_kafka_mock_push_request_errors_array(
            self.handle, PRODUCE_REQUEST, ctypes.c_size_t(len(codes)), (ctypes.c_int * len(codes))(*codes))

    def stop(self):
        for broker in self.brokers:
            library.rd_kafka_mock_broker_set_down(self.handle, broker)

    def start(self):
        for broker in self.brokers:
            library.rd_kafka_mock_broker_set_up(self.handle, broker)

    def add_front(self, certificates, user, password):
        """For a cluster of one broker.  Returns the port."""
        return kafka_front.start(int(self.addresses().split(':')[1]), certificates, user, password,
                                 self.may_create)

    def was_asked_to_create_topics(self):
        """Through the front."""
        return int(any(self.may_create))


if __name__ == '__main__':
    coprocess.serve(Cluster(int(sys.argv[1])))
