"""Before a long run: download what it needs, and rehearse each kind of job."""
