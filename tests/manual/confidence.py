from tests.support.embedded import install_encoder


def prepare(reader):
    install_encoder()
