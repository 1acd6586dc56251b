// Keeps an open page current. It loads again only when there is news, so that a reader does not lose their place.

const REFRESH_MILLISECONDS = 60_000;

async function refresh() {
  const offline = document.getElementById("offline");
  try {
    const response = await fetch(location.href, { headers: { Accept: "text/html" }, signal: AbortSignal.timeout(REFRESH_MILLISECONDS) });
    const latest = new DOMParser().parseFromString(await response.text(), "text/html");
    // Without the attribute it is a proxy's error page, which could not refresh itself.
    offline.hidden = "news" in latest.body.dataset;
    if (!offline.hidden) return;
    if (latest.body.dataset.news !== document.body.dataset.news) return location.reload();
    const parts = latest.querySelectorAll("[data-fresh]");
    document.querySelectorAll("[data-fresh]").forEach((part, index) => part.replaceWith(parts[index]));
  } catch {
    offline.hidden = false;
  }
}

setInterval(refresh, REFRESH_MILLISECONDS);
