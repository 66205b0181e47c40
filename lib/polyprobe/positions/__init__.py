"""Tatariya, Poelman & de Lhoneux: pretrain, fine-tune and probe with each encoding."""
