// Switches between the views, and swaps the model.

import { byId, notify, request } from "./dom.js";
import { loadGallery } from "./gallery.js";
import { follow } from "./live.js";

function showView() {
  const view = location.hash === "#gallery" ? "gallery" : "live";
  for (const name of ["live", "gallery"]) {
    byId(name).hidden = name !== view;
    byId(`tab-${name}`).setAttribute("aria-current", name === view);
  }
  document.activeElement.blur();
  if (view === "gallery") loadGallery();
}

async function swapModel({ target }) {
  const [file] = target.files;
  try {
    await request(`api/model?${new URLSearchParams({ name: file.name })}`, { method: "PUT", body: file });
    notify(`Now running ${file.name}.`);
  } catch (error) {
    notify(`The old model stays. ${error.message}`);
  }
  target.value = "";
}

addEventListener("hashchange", showView);
addEventListener("unhandledrejection", (event) => notify(event.reason.message));
byId("swap").onclick = () => byId("model-file").click();
byId("model-file").onchange = swapModel;
showView();
follow();
