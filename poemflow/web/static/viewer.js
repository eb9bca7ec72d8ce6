import { find, make, request } from "./dom.js";

const [dialog, content] = [find("#viewer"), find("#viewer > div")];
const [drop, input, hint] = [find("#drop"), find("#drop input"), find("#drop span")];
const invitation = hint.textContent;

/** Open the full view of an explanation, given as JSON. */
export async function view(explanation) {
  try {
    // The server's template has escaped every text in it.
    content.innerHTML = await (await request("dashboard/view", explanation)).text();
  } catch (error) {
    content.replaceChildren(make("p", { class: "panel" }, error.message));
  }
  dialog.showModal();
  dialog.scrollTop = 0;
}

async function explain(file) {
  hint.textContent = `Explaining ${file.name}…`;
  try {
    const query = new URLSearchParams({ id: file.name, source: "dashboard" });
    await view(await (await request(`v1/images?${query}`, file)).text());
    hint.textContent = invitation;
  } catch (error) {
    hint.textContent = `${file.name}: ${error.message}`;
  }
  input.value = "";
}

input.onchange = () => input.files[0] && explain(input.files[0]);

// The whole page takes a drop; a near miss would otherwise replace it with the image.
document.ondragover = (event) => {
  event.preventDefault();
  drop.classList.add("over");
};
document.ondragleave = () => drop.classList.remove("over");
document.ondrop = (event) => {
  event.preventDefault();
  drop.classList.remove("over");
  if (event.dataTransfer.files[0]) explain(event.dataTransfer.files[0]);
};
