document.querySelectorAll(".reliability").forEach((element, number) => drawReliability(element, charts[number]));
