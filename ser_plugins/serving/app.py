"""The routes."""

import mimetypes
from importlib.metadata import version
from inspect import signature
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Query, Request, Security, UploadFile
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles

from ser_plugins.errors import AudioError, SettingsError
from ser_plugins.inference.predictor import Predictor
from ser_plugins.inference.timeline import SMOOTHING
from ser_plugins.serving.answers import About, Prediction, Refusal, Timeline
from ser_plugins.serving.colours import label_colours
from ser_plugins.serving.guard import Guard
from ser_plugins.serving.limits import Limits
from ser_plugins.serving.streams import Streams
from ser_plugins.serving.uploads import Uploads

_PAGE = Path(__file__).parent / "page"
# Python reads these from Windows' registry, which may say text/plain. Browsers then refuse them.
_PAGE_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_POLICY = "default-src 'self'; media-src blob:; base-uri 'none'; frame-ancestors 'none'"
_REFUSALS = {
    400: "The file is not usable audio.",
    408: "The upload was too slow.",
    413: "The upload is too large or too long.",
    503: "The queue is full.",
}
_DESCRIPTION = """Speech emotion recognition. No audio is kept.

The WebSocket `/stream?sample_rate=16000` takes binary messages of 16-bit PCM, then the text
`end`. It sends `{time, start, end, label, scores, ratings, final}` for every 0.384 s of audio."""

Threshold = Annotated[float, Query(ge=0, le=1, description='Say "unsure" below this probability.')]


def create_app(model: Predictor, limits: Limits | None = None, token: str | None = None) -> FastAPI:
    """An ASGI app. Without a token, it answers only as localhost, and no other site's page."""
    limits = limits or Limits()
    uploads = Uploads(model, limits)
    # FastAPI's documentation pages load their scripts from another host.
    app = FastAPI(
        title="ser-plugins",
        version=version("ser-plugins"),
        description=_DESCRIPTION,
        docs_url=None,
        redoc_url=None,
    )
    app.add_middleware(Guard, limits=limits, token=token)
    for suffix, kind in _PAGE_TYPES.items():
        mimetypes.add_type(kind, suffix)
    app.mount("/page", StaticFiles(directory=_PAGE))
    app.router.add_websocket_route("/stream", Streams(model, limits).serve)
    # This only tells OpenAPI of the token. The guard checks it, before any body is read.
    secured = [Security(HTTPBearer(auto_error=False))] if token else []
    upload: dict[str, Any] = {
        "dependencies": [*secured, Depends(_refuse_unused)],
        "response_model_exclude_unset": True,
        "responses": {n: {"model": Refusal, "description": text} for n, text in _REFUSALS.items()},
    }

    @app.exception_handler(AudioError)
    @app.exception_handler(SettingsError)
    async def refuse(request: Request, error: Exception) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 400)

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_PAGE / "index.html", headers={"Content-Security-Policy": _POLICY})

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers once the model is loaded, however long the queue is."""
        return {"status": "ok"}

    @app.get("/model", dependencies=secured)
    async def about() -> About:
        """The model's labels, and the server's limits."""
        return About(
            labels=model.labels,
            ratings=model.rating_scales,
            colours=label_colours(model.labels),
            synthetic=bool(model.about.get("synthetic")),
            no_attention=uploads.no_attention,
            limits=limits,
        )

    @app.post("/predict", **upload)
    async def predict(request: Request, file: UploadFile, threshold: Threshold = 0.0) -> Prediction:
        """One label for the whole file."""
        return await uploads.label(request, file.file, threshold)

    @app.post("/timeline", **upload)
    async def timeline(
        request: Request,
        file: UploadFile,
        per_channel: bool = False,
        smoothing: Annotated[float, Query(ge=0, allow_inf_nan=False)] = SMOOTHING,
        threshold: Threshold = 0.0,
        explain: Annotated[bool, Query(description="Add the waveform and the attention.")] = False,
    ) -> Timeline:
        """A label for each stretch of speech."""
        return await uploads.timeline(
            request, file.file, per_channel, explain, smoothing=smoothing, threshold=threshold
        )

    return app


async def _refuse_unused(request: Request) -> None:
    """FastAPI would ignore an unknown or repeated option, and a form's other fields."""
    options = signature(request.scope["endpoint"]).parameters.keys() - {"request", "file"}
    hint = f"the options go in the URL, and are {', '.join(sorted(options))}"
    for given, known in ((request.query_params, options), (await request.form(), {"file"})):
        for name in given:
            if name not in known:
                raise HTTPException(422, f"{name!r} is not understood: {hint}")
            if len(given.getlist(name)) > 1:
                raise HTTPException(422, f"{name!r} is given more than once")
