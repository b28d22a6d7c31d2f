from unittest.mock import MagicMock

from fastapi import FastAPI
from fastapi.testclient import TestClient
from opentelemetry import metrics, trace

from talkprint.service.app import create_app
from talkprint.service.settings import Settings


def test_service_ignores_opentelemetry_providers(tmp_path, monkeypatch):
    provider = MagicMock()
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    monkeypatch.setattr(metrics, "get_meter_provider", lambda: provider)
    monkeypatch.setenv("FASTAPI_OTEL_AUTO_CONFIGURE", "true")
    app = create_app(Settings(tmp_path / "g.db", "admin", "kiosk"))
    assert TestClient(app).get("/healthz").status_code == 200
    assert provider.mock_calls == []
    TestClient(FastAPI(), raise_server_exceptions=False).get("/")
    assert provider.mock_calls  # the control: FastAPI's default uses the provider
