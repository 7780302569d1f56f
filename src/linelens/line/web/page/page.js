// Switches between the screens, and shows what goes wrong in any of them.

import { byId, hideNotice, notify } from "./dom.js";
import { loadGallery } from "./gallery.js";
import { loadHistory } from "./history.js";
import { follow, followStopped } from "./live.js";
import { loadModels } from "./models.js";

const SCREENS = { live: () => {}, gallery: loadGallery, history: loadHistory, models: loadModels };

function showScreen() {
  const [named, images] = location.hash.slice(1).split("/");
  const screen = Object.hasOwn(SCREENS, named) ? named : "live";
  for (const name of Object.keys(SCREENS)) {
    byId(name).hidden = name !== screen;
    byId(`tab-${name}`).setAttribute("aria-current", name === screen);
  }
  if (images) [byId("show").value, byId("part").value] = [images, ""];
  document.activeElement.blur();
  hideNotice();
  SCREENS[screen]();
}

addEventListener("hashchange", showScreen);
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  notify(event.reason.message);
});
byId("notice").onclick = hideNotice;
byId("who").value = localStorage.getItem("who") ?? "";
byId("who").onchange = ({ target }) => {
  localStorage.setItem("who", target.value);
  target.blur();
};
showScreen();
follow();
followStopped();
