"""FileService."""

from collections.abc import Iterator

from pellucid.handlers.stored import StoreHandler
from pellucid.progress import Progress
from pellucid.v1 import files_pb2 as pb


class FileHandler(StoreHandler):
    service = pb.DESCRIPTOR.services_by_name["FileService"]

    def find_file(self, request: pb.FindFileRequest, progress: Progress) -> pb.FindFileResponse:
        size = self.served.store.blobs.hold(request.digest)
        found = size == request.size if request.HasField("size") else size is not None
        return pb.FindFileResponse(found=found)

    def upload_file(
        self, requests: Iterator[pb.UploadFileRequest], progress: Progress
    ) -> pb.UploadFileResponse:
        digest = self.served.store.blobs.put_chunks(request.chunk for request in requests)
        return pb.UploadFileResponse(digest=digest)

    def download_file(
        self, request: pb.DownloadFileRequest, progress: Progress
    ) -> Iterator[pb.DownloadFileResponse]:
        for chunk in self.served.store.blobs.chunks(request.digest):
            yield pb.DownloadFileResponse(chunk=chunk)
