"""Which servers an HTTPS client trusts."""

import ssl

import httpx


def trusted_authorities() -> ssl.SSLContext:
    """The public ones that httpx brings, and the system's, where a company's own is installed."""
    context = httpx.create_ssl_context()
    context.load_default_certs()
    # From Python 3.13 this is set, and refuses the many private authorities without a key usage.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
